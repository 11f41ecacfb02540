#include "egress/websocket.h"

enum {
    FINAL = 0x80,
    RESERVED = 0x70, /* for extensions, such as compression, of which none was offered */
    OPCODE = 0x0f,
    CONTINUATION = 0x00,
    CONTROL = 0x08,
    MASKED = 0x80,
    SHORT_MAX = 125,
    TWO_BYTES = 126,
    EIGHT_BYTES = 127,
};

static void write_frame(uint8_t first, const struct buf *payload, struct buf *out)
{
    size_t len = payload->len, width = len <= SHORT_MAX ? 0 : len <= UINT16_MAX ? 2 : 8;
    uint8_t head[10] = {first, width == 8 ? EIGHT_BYTES : width ? TWO_BYTES : (uint8_t)len};
    for (size_t i = 0; i < width; i++)
        head[2 + i] = (uint8_t)(len >> 8 * (width - 1 - i));
    buf_add(out, head, 2 + width);
    buf_add(out, payload->data, len);
    out->overflowed |= payload->overflowed;
}

static void pass_control(const struct scrub *scrub, uint8_t first, struct bytes data,
                         struct buf *out)
{
    AUTO_BUF payload = buf_with_max(out->max);
    scrub_whole(scrub, data, &payload);
    buf_truncate(&payload, SHORT_MAX);
    write_frame(first, &payload, out);
}

static size_t pass_data(struct websocket *websocket, struct scrub *scrub, struct bytes data,
                        struct buf *out)
{
    if (data.len > websocket->left)
        data.len = websocket->left;
    websocket->left -= data.len;
    websocket->in_message = websocket->left || !websocket->is_last;
    AUTO_BUF payload = buf_with_max(out->max);
    scrub_pass(scrub, data, !websocket->in_message, &payload);
    write_frame(websocket->opcode | (websocket->in_message ? 0 : FINAL), &payload, out);
    websocket->opcode = CONTINUATION;
    return data.len;
}

/* Returns the head's length, or 0 if it is not whole. */
static size_t read_length(struct bytes input, uint64_t *len)
{
    const uint8_t *head = (const uint8_t *)input.data;
    if (input.len < 2)
        return 0;
    size_t width = head[1] == EIGHT_BYTES ? 8 : head[1] == TWO_BYTES ? 2 : 0;
    if (input.len < 2 + width)
        return 0;
    *len = width ? 0 : head[1];
    for (size_t i = 0; i < width; i++)
        *len = *len << 8 | head[2 + i];
    return 2 + width;
}

ssize_t websocket_pass(struct websocket *websocket, struct scrub *scrub, struct bytes input,
                       struct buf *out)
{
    if (websocket->left)
        return input.len ? (ssize_t)pass_data(websocket, scrub, input, out) : 0;
    uint64_t len;
    size_t head = read_length(input, &len);
    if (!head)
        return 0;
    uint8_t first = (uint8_t)input.data[0], opcode = first & OPCODE;
    bool fits = opcode & CONTROL ? (first & FINAL) && len <= SHORT_MAX
                                 : (opcode == CONTINUATION) == websocket->in_message;
    if (!fits || (first & RESERVED) || (input.data[1] & MASKED))
        return -EBADMSG;
    struct bytes rest = {input.data + head, input.len - head};
    if (len <= WEBSOCKET_WHOLE_MAX && rest.len < len)
        return 0;
    if (opcode & CONTROL) {
        pass_control(scrub, first, (struct bytes){rest.data, len}, out);
        return (ssize_t)(head + len);
    }
    *websocket = (struct websocket){.left = len, .is_last = first & FINAL, .opcode = opcode};
    return (ssize_t)(head + pass_data(websocket, scrub, rest, out));
}
