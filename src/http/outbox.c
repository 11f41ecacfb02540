#include "http/outbox.h"

#include "http/write.h"

#include <event2/buffer.h>

/* To a reader that keeps up, one write could go on for as long as there is data. */
#define WRITE_MAX MIB

struct outbox {
    struct evbuffer *queue;
    size_t held;
    bool chunking;
};

struct outbox *outbox_new(void)
{
    struct outbox *outbox = mem_alloc(sizeof *outbox);
    outbox->queue = evbuffer_new();
    if (!outbox->queue)
        abort();
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    evbuffer_free(outbox->queue);
    free(outbox);
}

static void copy_in(struct outbox *outbox, struct bytes data)
{
    if (evbuffer_add(outbox->queue, data.data, data.len) < 0)
        abort();
    outbox->held += data.len;
}

static void open_chunk(struct outbox *outbox, size_t len)
{
    char start[HTTP_CHUNK_START_SIZE];
    if (outbox->chunking)
        copy_in(outbox, http_chunk_start(start, len));
}

static void close_chunk(struct outbox *outbox)
{
    if (outbox->chunking)
        copy_in(outbox, bytes_of(HTTP_LINE_END));
}

void outbox_add(struct outbox *outbox, struct bytes data)
{
    if (!data.len)
        return;
    open_chunk(outbox, data.len);
    copy_in(outbox, data);
    close_chunk(outbox);
}

static void release(const void *data, size_t len, void *block)
{
    (void)data, (void)len;
    free(block);
}

void outbox_take(struct outbox *outbox, struct buf *data)
{
    if (data->len) {
        char *block = mem_take(&data->data);
        open_chunk(outbox, data->len);
        if (evbuffer_add_reference(outbox->queue, block, data->len, release, block) < 0)
            abort();
        outbox->held += data->len;
        close_chunk(outbox);
    }
    buf_free(data);
}

void outbox_begin_chunks(struct outbox *outbox)
{
    outbox->chunking = true;
}

void outbox_end_chunks(struct outbox *outbox)
{
    if (outbox->chunking)
        copy_in(outbox, bytes_of(HTTP_LAST_CHUNK));
    outbox->chunking = false;
}

ssize_t outbox_write(struct outbox *outbox, int fd)
{
    int len = evbuffer_write_atmost(outbox->queue, fd, WRITE_MAX);
    if (len < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    if (outbox_is_empty(outbox))
        outbox->held = 0;
    return len;
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return evbuffer_get_length(outbox->queue) == 0;
}

size_t outbox_held(const struct outbox *outbox)
{
    return outbox->held;
}
