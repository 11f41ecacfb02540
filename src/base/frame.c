#include "base/frame.h"

#include "base/fd.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX sizeof(uint32_t)

static void add_field(struct buf *buf, struct bytes field)
{
    uint32_t len = htole32((uint32_t)field.len);
    buf_add(buf, &len, PREFIX);
    buf_add(buf, field.data, field.len);
}

size_t frame_begin(struct buf *buf, const char *type)
{
    size_t mark = buf->len;
    add_field(buf, bytes_of(""));
    add_field(buf, bytes_of(type));
    return mark;
}

void frame_add(struct buf *buf, const char *key, struct bytes value)
{
    add_field(buf, bytes_of(key));
    add_field(buf, value);
}

void frame_add_text(struct buf *buf, const char *key, const char *value)
{
    frame_add(buf, key, bytes_of(value));
}

void frame_add_number(struct buf *buf, const char *key, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    frame_add_text(buf, key, text);
}

void frame_add_each(struct buf *buf, const char *key, const struct strlist *values)
{
    for (size_t i = 0; i < values->count; i++)
        frame_add_text(buf, key, values->items[i]);
}

void frame_end(struct buf *buf, size_t mark)
{
    if (buf->overflowed)
        return;
    uint32_t len = htole32((uint32_t)(buf->len - mark - PREFIX));
    memcpy(buf->data + mark, &len, PREFIX);
}

static size_t field_len(struct bytes input)
{
    uint32_t len;
    memcpy(&len, input.data, PREFIX);
    return le32toh(len);
}

static bool take_field(struct bytes *input, struct bytes *field)
{
    if (input->len < PREFIX || field_len(*input) > input->len - PREFIX)
        return false;
    *field = (struct bytes){input->data + PREFIX, field_len(*input)};
    *input = (struct bytes){field->data + field->len, input->len - PREFIX - field->len};
    return true;
}

bool frame_next(struct bytes *pairs, struct bytes *key, struct bytes *value)
{
    return take_field(pairs, key) && take_field(pairs, value);
}

ssize_t frame_parse(struct bytes input, size_t max, struct frame *frame)
{
    if (input.len >= PREFIX && field_len(input) > max)
        return -EMSGSIZE;
    struct bytes body, key, value;
    if (!take_field(&input, &body))
        return 0;
    frame->pairs = body;
    if (!take_field(&frame->pairs, &frame->type))
        return -EBADMSG;
    for (struct bytes rest = frame->pairs; rest.len;)
        if (!frame_next(&rest, &key, &value))
            return -EBADMSG;
    return (ssize_t)(PREFIX + body.len);
}

struct bytes frame_get(const struct frame *frame, const char *key)
{
    struct bytes rest = frame->pairs, name, value;
    while (frame_next(&rest, &name, &value))
        if (bytes_equal(name, key))
            return value;
    return (struct bytes){0};
}

int64_t frame_get_number(const struct frame *frame, const char *key, int64_t fallback)
{
    struct bytes value = frame_get(frame, key);
    char text[20] = "", *end;
    if (!value.len || value.len >= sizeof text)
        return fallback;
    memcpy(text, value.data, value.len);
    int64_t number = strtoll(text, &end, 10);
    return end == text + value.len ? number : fallback;
}

bool frame_read_file(int fd, struct buf *text, struct frame *frame)
{
    return lseek(fd, 0, SEEK_SET) == 0 && fd_read_all(fd, text) == 0 &&
           frame_parse(buf_bytes(text), text->len, frame) > 0;
}
