#include "io/log_buffer.h"

#include "base/text.h"

#define CHARACTER_MAX 4

struct log_buffer log_buffer_new(size_t max)
{
    return (struct log_buffer){buf_with_max(2 * max), max};
}

void log_buffer_free(struct log_buffer *log)
{
    buf_free(&log->kept);
}

void log_buffer_add(struct log_buffer *log, struct bytes data)
{
    log->total += data.len;
    if (data.len > log->max)
        data = (struct bytes){data.data + data.len - log->max, log->max};
    if (log->kept.len + data.len > log->kept.max)
        buf_consume(&log->kept, log->kept.len + data.len - log->max);
    buf_add(&log->kept, data.data, data.len);
}

struct log_piece log_buffer_since(const struct log_buffer *log, uint64_t offset, bool is_whole)
{
    uint64_t wanted = offset < log->total ? log->total - offset : 0;
    size_t len = wanted < log->max ? wanted : log->max;
    const char *end = buf_text(&log->kept) + log->kept.len;
    for (int i = 1; len && len < wanted && i < CHARACTER_MAX && (*(end - len) & 0xc0) == 0x80; i++)
        len--;
    size_t held = is_whole ? 0 : text_partial_tail(end - len, len);
    return (struct log_piece){{end - len, len - held}, wanted - len, log->total - held};
}
