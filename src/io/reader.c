#include "io/reader.h"

#include "io/loop.h"

#include <errno.h>
#include <unistd.h>

#define CHUNK (64 * KIB)
/* More than a pipe can hold. */
#define DRAIN_CHUNKS 32

struct reader {
    struct event *readable; /* NULL at the end */
    reader_hook *hook;
    void *context;
};

/* Might there be more? A terminal ends with EIO. */
static bool read_once(struct reader *reader)
{
    char data[CHUNK];
    ssize_t len = TEMP_FAILURE_RETRY(read(event_get_fd(reader->readable), data, sizeof data));
    if (len < 0 && errno == EAGAIN)
        return false;
    if (len <= 0)
        loop_close(&reader->readable);
    reader->hook(reader->context, (struct bytes){data, len > 0 ? (size_t)len : 0});
    return len > 0;
}

static void on_readable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    read_once(context);
}

struct reader *reader_new(struct event_base *events, int fd, reader_hook *hook, void *context)
{
    struct reader *reader = mem_alloc(sizeof *reader);
    *reader = (struct reader){loop_event(events, fd, EV_READ | EV_PERSIST, on_readable, reader),
                              hook, context};
    event_add(reader->readable, NULL);
    return reader;
}

void reader_free(struct reader *reader)
{
    if (reader)
        loop_close(&reader->readable);
    free(reader);
}

bool reader_has_ended(const struct reader *reader)
{
    return !reader || !reader->readable;
}

void reader_pause(struct reader *reader, bool paused)
{
    if (reader_has_ended(reader))
        return;
    if (paused)
        event_del(reader->readable);
    else
        event_add(reader->readable, NULL);
}

void reader_drain(struct reader *reader)
{
    for (int i = 0; i < DRAIN_CHUNKS && !reader_has_ended(reader) && read_once(reader); i++)
        continue;
}
