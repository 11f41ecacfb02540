#include "io/capture.h"

#include "base/text.h"

#include <inttypes.h>

#define MARKER_MAX 64

struct capture capture_new(uint64_t limit)
{
    size_t kept = limit < CAPTURE_MAX ? limit : CAPTURE_MAX, tail = kept / 2;
    return (struct capture){buf_with_max(kept - tail), buf_with_max(2 * tail), tail};
}

void capture_free(struct capture *capture)
{
    buf_free(&capture->head);
    buf_free(&capture->tail);
}

static struct bytes last(struct bytes data, size_t len)
{
    return data.len > len ? (struct bytes){data.data + data.len - len, len} : data;
}

void capture_add(struct capture *capture, struct bytes data)
{
    capture->total += data.len;
    size_t room = capture->head.max - capture->head.len, first = data.len < room ? data.len : room;
    buf_add(&capture->head, data.data, first);
    data = last(last(data, data.len - first), capture->tail_max);
    struct buf *tail = &capture->tail;
    if (tail->len + data.len > tail->max)
        buf_consume(tail, tail->len + data.len - capture->tail_max);
    if (data.len)
        buf_add(tail, data.data, data.len);
}

bool capture_is_cut(const struct capture *capture)
{
    return capture->total > capture->head.max + capture->tail_max;
}

struct bytes capture_bytes(const struct capture *capture, struct buf *room)
{
    struct bytes head = buf_bytes(&capture->head);
    struct bytes tail = last(buf_bytes(&capture->tail), capture->tail_max);
    if (capture->total == head.len)
        return head;
    *room = buf_with_max(head.len + tail.len + MARKER_MAX);
    bool cut = capture_is_cut(capture);
    if (cut)
        head.len -= text_partial_tail(head.data, head.len);
    for (int i = 0; cut && i < 3 && tail.len && ((unsigned char)tail.data[0] & 0xc0) == 0x80; i++)
        tail = last(tail, tail.len - 1);
    buf_add(room, head.data, head.len);
    if (cut)
        buf_printf(room, "\n[... %" PRIu64 " bytes truncated ...]\n",
                   capture->total - head.len - tail.len);
    buf_add(room, tail.data, tail.len);
    return buf_bytes(room);
}
