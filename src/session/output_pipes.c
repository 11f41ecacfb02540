/* Each program that a session starts gets pipes of its own, so that what an earlier one left in the
 * background can't mix into its output. Those are read on, since a full or closed pipe would stop
 * or kill the writer. */
#include "session/state.h"

#include "base/fd.h"

#include <fcntl.h>
#include <unistd.h>

#define TAPS_MAX 128
#define CHUNK (64 * KIB)
/* More than a pipe can hold. */
#define DRAIN_CHUNKS 32

struct tap {
    TAILQ_ENTRY(tap) entry;
    struct session *session;
    struct event *readable;
    enum stream stream;
    bool attached; /* to the step in flight */
};

static void tap_free(struct tap *tap)
{
    int fd = event_get_fd(tap->readable);
    TAILQ_REMOVE(&tap->session->taps, tap, entry);
    event_free(tap->readable);
    close(fd);
    free(tap);
}

/* Returns what read() did. */
static ssize_t read_once(const struct tap *tap)
{
    char data[CHUNK];
    ssize_t len = read(event_get_fd(tap->readable), data, sizeof data);
    if (len > 0 && tap->attached)
        run_take_output(tap->session->task.run, tap->stream, (struct bytes){data, (size_t)len});
    return len;
}

static void on_readable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    if (read_once(context) == 0)
        tap_free(context);
}

int taps_make_pipe(const struct session *session, int ends[2], int ours)
{
    const struct plan_settings *settings = &session->sandbox->plan.settings;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    if (fd_set_nonblocking(ends[ours]) == 0 &&
        (!settings->switch_user || fchown(ends[ours], settings->uid, settings->gid) == 0))
        return 0;
    fd_close_each(ends, 2);
    return -errno;
}

int taps_add(struct session *session, enum stream stream)
{
    size_t count = 0;
    struct tap *tap;
    TAILQ_FOREACH (tap, &session->taps, entry)
        count++;
    if (count >= TAPS_MAX)
        tap_free(TAILQ_FIRST(&session->taps));
    int ends[2], rc = taps_make_pipe(session, ends, 0);
    if (rc < 0)
        return rc;
    tap = mem_alloc(sizeof *tap);
    *tap = (struct tap){.session = session, .stream = stream, .attached = true};
    tap->readable = engine_event(session->engine, ends[0], EV_READ | EV_PERSIST, on_readable, tap);
    if (!session->task.paused)
        event_add(tap->readable, NULL);
    TAILQ_INSERT_TAIL(&session->taps, tap, entry);
    return ends[1];
}

void taps_pause(struct session *session, bool paused)
{
    struct tap *tap;
    TAILQ_FOREACH (tap, &session->taps, entry) {
        if (tap->attached && paused)
            event_del(tap->readable);
        else
            event_add(tap->readable, NULL);
    }
}

void taps_detach(struct session *session)
{
    struct tap *tap;
    TAILQ_FOREACH (tap, &session->taps, entry) {
        for (int i = 0; tap->attached && i < DRAIN_CHUNKS && read_once(tap) > 0; i++)
            continue;
        tap->attached = false;
        event_add(tap->readable, NULL);
    }
}

void taps_free(struct session *session)
{
    for (struct tap *tap = TAILQ_FIRST(&session->taps), *next; tap; tap = next) {
        next = TAILQ_NEXT(tap, entry);
        tap_free(tap);
    }
}
