#include "e2b/refusals.h"

#include "e2b/wire.h"

#include <string.h>

#define TEXT_MAX (64 * KIB)

static const struct code {
    int status;
    const char *name;
    int sent_as;
} codes[] = {
    {500, "internal", 500},        {400, "invalid_argument", 400},
    {401, "unauthenticated", 401}, {403, "permission_denied", 403},
    {404, "not_found", 404},       {405, "unimplemented", 501},
    {409, "aborted", 409},         {E2B_STATUS_EXISTS, "already_exists", 409},
    {413, "out_of_range", 400},    {429, "resource_exhausted", 429},
    {501, "unimplemented", 501},   {E2B_STATUS_GONE, "unavailable", 502},
    {503, "internal", 503},        {E2B_STATUS_DEADLINE, "deadline_exceeded", 504},
};

static const struct code *code_of(int status)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == status)
            return &codes[i];
    return codes;
}

/* These clients send a request again unless they are told not to, and it may have run. */
static void respond(struct connection *connection, int status, const char *headers, json_t *error)
{
    bool may_retry = headers && strstr(headers, "Retry-After:");
    AUTO_FREE char *lines =
        mem_printf("%s%s", headers ? headers : "", may_retry ? "" : "Should-Retry: false\r\n");
    AUTO_BUF text = buf_with_max(TEXT_MAX);
    codec_add_json(&text, error);
    json_decref(error);
    http_respond_taking(connection, &(struct http_reply){status, "application/json", lines}, &text);
}

void e2b_refuse_plainly(struct connection *connection, int status, const char *headers,
                        const char *detail)
{
    respond(connection, status, headers,
            json_pack("{si so}", "code", status, "message", codec_json_string(detail)));
}

static json_t *connect_error(int status, const char *detail)
{
    return json_pack("{ss so}", "code", code_of(status)->name, "message",
                     codec_json_string(detail));
}

void e2b_refuse_call(struct connection *connection, int status, const char *headers,
                     const char *detail)
{
    respond(connection, code_of(status)->sent_as, headers, connect_error(status, detail));
}

json_t *e2b_last_message(int status, const char *detail)
{
    return json_pack("{so*}", "error", status ? connect_error(status, detail) : NULL);
}

void e2b_seal_envelope(struct buf *text, size_t mark, int flags)
{
    size_t len = text->len - mark - E2B_ENVELOPE_SIZE;
    text->data[mark] = (char)flags;
    for (size_t i = E2B_ENVELOPE_SIZE - 1; i > 0; i--, len >>= 8)
        text->data[mark + i] = (char)(len & 0xff);
}

void e2b_refuse_stream(struct connection *connection, int status, const char *headers,
                       const char *detail)
{
    (void)headers;
    json_auto_t *last = e2b_last_message(status, detail);
    AUTO_BUF text = buf_with_max(TEXT_MAX);
    buf_add(&text, (char[E2B_ENVELOPE_SIZE]){0}, E2B_ENVELOPE_SIZE);
    codec_add_json(&text, last);
    e2b_seal_envelope(&text, 0, E2B_ENVELOPE_LAST);
    http_respond_taking(connection, &(struct http_reply){200, E2B_STREAM_TYPE}, &text);
}
