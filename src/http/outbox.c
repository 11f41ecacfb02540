#include "http/outbox.h"

#include "http/write.h"

#include <event2/buffer.h>
#include <sys/mman.h>
#include <unistd.h>

/* To a reader that keeps up, one write could go on for as long as there is data. */
#define WRITE_MAX MIB
/* Giving back a hundred MiB takes tens of milliseconds, so it is done as they leave. */
#define SLICE (4 * MIB)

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

static void forget_pages(const void *data, size_t len, void *unused)
{
    (void)unused;
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)data % page;
    madvise((char *)data + skipped, (len - skipped) / page * page, MADV_DONTNEED);
}

static void refer_to(struct outbox *outbox, char *block, size_t len)
{
    size_t at = 0;
    for (; len - at > SLICE; at += SLICE)
        if (evbuffer_add_reference(outbox->queue, block + at, SLICE, forget_pages, NULL) < 0)
            abort();
    if (evbuffer_add_reference(outbox->queue, block + at, len - at, release, block) < 0)
        abort();
}

void outbox_take(struct outbox *outbox, struct buf *data)
{
    if (data->len) {
        char *block = mem_take(&data->data);
        open_chunk(outbox, data->len);
        refer_to(outbox, block, data->len);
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
