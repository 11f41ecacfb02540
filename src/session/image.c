#include "session/image.h"

#include "base/fd.h"
#include "io/loop.h"

#include <signal.h>
#include <string.h>

/* The versions of a restored worker's protocol that we speak: all from 1 to this. */
#define PROTOCOL 1
#define WRITE_MS 600000
#define MOVES_MAX (64 * KIB)

struct imaging {
    const struct session_parts *parts;
    struct image_reply reply;
    struct peer *peer; /* the fork that writes the image, or the process that becomes it */
    pid_t loader;
    struct event *news;
    bool is_written;
};

static struct frame facts_of(const struct peer *peer)
{
    return (struct frame){.pairs = peer ? buf_bytes(&peer_state(peer)->facts) : bytes_of("")};
}

/* `teller` has the facts, and may be NULL. */
static void answer(struct imaging *imaging, const struct peer *teller, const char *lost)
{
    struct frame facts = facts_of(teller);
    AUTO_STRLIST warnings = {0};
    AUTO_FREE char *interpreter = peer_clean_text(frame_get(&facts, "interpreter"));
    if (teller)
        peer_add_warnings(teller, &warnings);
    struct image_outcome outcome = {lost, &warnings, interpreter,
                                    frame_get_number(&facts, "python_threads", 0) > 0,
                                    .is_shortage = !imaging->peer && lost};
    struct image_reply reply = imaging->reply;
    peer_free(imaging->peer);
    loop_drop(&imaging->news);
    free(imaging);
    reply.done(reply.context, &outcome);
}

/* With the process's own reason, if it gave one. */
static void fail(struct imaging *imaging, const char *otherwise)
{
    const char *refusal = imaging->peer ? peer_state(imaging->peer)->refusal : NULL;
    bool is_gone = supervisor_is_gone(imaging->parts->supervisor);
    AUTO_FREE char *why = mem_strdup(refusal   ? refusal
                                     : is_gone ? "the sandbox has ended"
                                               : otherwise);
    answer(imaging, NULL, why);
}

/* Begins the frame that asks `parent` for the process. It names the folders whose paths may differ
 * from one sandbox to the next. NULL if it has answered with a failure. */
static struct buf *order(struct imaging *imaging, struct frame_stream *parent, const char *type,
                         int fd)
{
    AUTO_FD image = fd;
    const struct session_parts *parts = imaging->parts;
    if (!(imaging->peer = peer_order(parts->events, parts->supervisor, parent))) {
        fail(imaging, "the engine has no descriptor to spare");
        return NULL;
    }
    frame_stream_attach(parent, fd_take(&image));
    struct buf *frame = frame_stream_begin(parent, type);
    const struct box_folders *folders = box_folders(parts->box);
    frame_add_text(frame, "workspace", folders->workspace);
    frame_add_text(frame, "home", folders->home);
    frame_add_text(frame, "temp", folders->temp);
    frame_add_text(frame, "shared_memory", folders->shared_memory);
    frame_add_text(frame, "packages", folders->packages);
    frame_add_text(frame, "own", zone_own_dir(parts->setup->zone));
    return frame;
}

static struct imaging *imaging_new(const struct session_parts *parts, struct image_reply reply)
{
    struct imaging *imaging = mem_alloc(sizeof *imaging);
    *imaging = (struct imaging){parts, reply};
    return imaging;
}

/* Saving. */

static void on_writer_frame(void *context, const struct frame *frame)
{
    struct imaging *imaging = context;
    imaging->is_written |= bytes_equal(frame->type, "written");
    if (imaging->is_written)
        loop_wake(imaging->news);
}

static void on_writer_changed(void *context)
{
    const struct imaging *imaging = context;
    if (peer_state(imaging->peer)->unreachable)
        loop_wake(imaging->news);
}

static void on_writer_news(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct imaging *imaging = context;
    const struct peer_state *state = peer_state(imaging->peer);
    if (imaging->is_written) {
        answer(imaging, imaging->peer, NULL);
    } else if (state->unreachable) {
        fail(imaging, "the interpreter's fork ended before its image was written; is "
                      "limits.processes or limits.memory used up?");
    } else {
        if (state->pid)
            supervisor_tell(imaging->parts->supervisor, "signal", state->pid, SIGKILL);
        fail(imaging, "the interpreter took too long to write its image");
    }
}

static void on_writer_came(void *context, const struct setback *none)
{
    (void)none;
    struct imaging *imaging = context;
    /* An interpreter that does not answer would not take a step either. */
    if (peer_was_too_slow(imaging->peer)) {
        peer_give_up(worker_peer(imaging->parts->worker));
        fail(imaging, "the interpreter does not answer");
    } else if (!imaging->is_written && !peer_state(imaging->peer)->unreachable) {
        loop_set_timer(imaging->news, WRITE_MS);
    } else {
        loop_wake(imaging->news);
    }
}

void image_save(const struct session_parts *parts, int fd, struct image_reply reply)
{
    struct imaging *imaging = imaging_new(parts, reply);
    struct frame_stream *stream = peer_stream(worker_peer(parts->worker));
    if (!order(imaging, stream, "image", fd))
        return;
    frame_stream_send(stream);
    imaging->news = loop_timer(parts->events, on_writer_news, imaging);
    peer_listen(imaging->peer, (struct peer_hooks){on_writer_frame, on_writer_changed, imaging});
    peer_await(imaging->peer, (struct part_reply){on_writer_came, imaging});
}

void image_release(const struct session_parts *parts)
{
    worker_release_threads(parts->worker);
}

/* Restoring. */

/* So that the old sandbox's paths work in every program, and not only in the interpreter. */
static void pass_on_moves(struct supervisor *supervisor, struct bytes moved)
{
    if (!moved.len || moved.len > MOVES_MAX)
        return;
    frame_add(frame_stream_begin(supervisor_stream(supervisor), "moves"), "moved", moved);
    frame_stream_send(supervisor_stream(supervisor));
}

static void on_revived(void *context, const struct setback *none)
{
    (void)none;
    struct imaging *imaging = context;
    struct peer *peer = imaging->peer;
    struct frame facts = facts_of(peer);
    int64_t protocol = frame_get_number(&facts, "protocol", 0);
    if (peer_is_usable(peer) && protocol >= 1 && protocol <= PROTOCOL) {
        pass_on_moves(imaging->parts->supervisor, frame_get(&facts, "moved"));
        worker_replace(imaging->parts->worker, mem_take(&imaging->peer));
        answer(imaging, peer, NULL);
        return;
    }
    if (imaging->loader)
        supervisor_tell(imaging->parts->supervisor, "kill_group", imaging->loader, 0);
    fail(imaging, peer_is_usable(peer) ? "a later release of fumehood wrote the image"
                  : peer_was_too_slow(peer)
                      ? "the restored interpreter does not answer"
                      : "the restored interpreter ended at once: its image is "
                        "damaged, or a limit leaves it no room");
}

static void on_loader(void *context, const struct frame *started)
{
    struct imaging *imaging = context;
    imaging->loader = started ? supervisor_pid_in(started) : 0;
    if (imaging->loader)
        peer_await(imaging->peer, (struct part_reply){on_revived, imaging});
    else
        fail(imaging, "limits.processes leaves no room for Python");
}

void image_restore(const struct session_parts *parts, int fd, bool reseed, struct image_reply reply)
{
    struct imaging *imaging = imaging_new(parts, reply);
    struct buf *frame = order(imaging, supervisor_stream(parts->supervisor), "revive", fd);
    if (!frame)
        return;
    frame_add_number(frame, "reseed", reseed);
    supervisor_ask(parts->supervisor, frame, (struct supervisor_reply){on_loader, imaging});
}
