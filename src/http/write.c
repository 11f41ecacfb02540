#include "http/write.h"

#include <event2/util.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void http_write_request_line(struct buf *into, struct bytes method, bool http_1_0,
                             const char *format, ...)
{
    AUTO_FREE char *target = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&target, format, args) < 0)
        abort();
    va_end(args);
    buf_printf(into, "%.*s %s HTTP/1.%d\r\n", (int)method.len, method.data, target, !http_1_0);
}

void http_write_status(struct buf *into, int status, const char *reason)
{
    struct timespec now;
    struct tm parts;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    evutil_date_rfc1123(date, sizeof date, gmtime_r(&now.tv_sec, &parts));
    buf_printf(into, "HTTP/1.1 %d %s\r\n", status, reason ? reason : http_reason(status));
    http_write_field(into, "Date", date);
}

void http_write_field(struct buf *into, const char *name, const char *value)
{
    buf_printf(into, "%s: %s\r\n", name, value);
}

void http_write_type(struct buf *into, const char *type)
{
    http_write_field(into, "Content-Type", type);
    http_write_field(into, "X-Content-Type-Options", "nosniff");
}

void http_write_framing(struct buf *into, struct http_framing framing)
{
    if (framing.kind == HTTP_CHUNKED)
        http_write_field(into, "Transfer-Encoding", "chunked");
    else if (framing.kind == HTTP_SIZED)
        buf_printf(into, "Content-Length: %" PRIu64 "\r\n", framing.length);
}

void http_write_line(struct buf *into, struct bytes line)
{
    buf_add(into, line.data, line.len);
    buf_add_text(into, HTTP_LINE_END);
}

void http_write_head_end(struct buf *into)
{
    buf_add_text(into, HTTP_LINE_END);
}

struct bytes http_chunk_start(char out[HTTP_CHUNK_START_SIZE], size_t len)
{
    snprintf(out, HTTP_CHUNK_START_SIZE, "%zx\r\n", len);
    return bytes_of(out);
}

const char *http_reason(int status)
{
    static const struct {
        int status;
        const char *text;
    } reasons[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {505, "HTTP Version Not Supported"},
        {507, "Insufficient Storage"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].text;
    return "Error";
}
