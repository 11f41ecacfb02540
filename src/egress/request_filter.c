#include "egress/request_filter.h"

#include "http/write.h"

#include <ctype.h>
#include <string.h>

#define BASIC "Basic "
/* A run chooses these, and each byte of a reply may be compared with all of them. In longer ones,
 * only the value's own part is replaced. */
#define CREDENTIALS_MAX 256

/* Those that we write ourselves, and those by which a front end would choose another site. */
static const char *const dropped_fields[] = {
    "Host",
    "Content-Length",
    "Transfer-Encoding",
    "Connection",
    "Keep-Alive",
    "Upgrade",
    "Proxy-Connection",
    "Proxy-Authorization",
    "TE",
    "HTTP2-Settings",
    "Forwarded",
    "X-Forwarded-Host",
    "X-Forwarded-Server",
    "X-Host",
    "X-HTTP-Host-Override",
    "X-Original-Host",
};

/* With these, a reply could spell a value in a way that we would not find. */
static const char *const encoding_fields[] = {
    "Accept-Encoding",
    "Accept-Charset",
    "Sec-WebSocket-Extensions",
};

/* No API takes a key in these. They hold a path, or servers store them, or send them back changed.
 */
static const char *const public_fields[] = {
    "Referer",
    "Destination",
    "X-Original-URL",
    "X-Original-URI",
    "X-Rewrite-URL",
    "User-Agent",
    "Origin",
    "Access-Control-Request-Headers",
    "Access-Control-Request-Method",
    "Accept",
    "Accept-Language",
    "Content-Type",
    "Content-Disposition",
    "Content-Language",
    "Cache-Control",
    "X-Request-Id",
};

/* A head in the making. */
struct draft {
    const struct request_terms *terms;
    const struct http_request *request;
    struct scrub *scrub;
    struct buf *out;
    struct request_outcome *outcome;
};

static bool may_go_in(const struct secret *secret, struct bytes field)
{
    if (!secret->headers.count)
        return !http_is_field_among(field, public_fields, COUNT_OF(public_fields));
    return http_is_field_among(field, (const char *const *)secret->headers.items,
                               secret->headers.count);
}

static bool only_reads(const struct http_request *request)
{
    return (bytes_equal(request->method, "GET") || bytes_equal(request->method, "HEAD")) &&
           !rules_is_overridden(request);
}

/* The secret whose placeholder `text` starts with, if its value may go here. */
static const struct secret *find_secret(struct draft *draft, struct bytes field, struct bytes text)
{
    const struct secrets *secrets = &draft->terms->settings->secrets;
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &secrets->items[i];
        size_t len = strlen(secret->placeholder);
        if (len <= text.len && memcmp(text.data, secret->placeholder, len) == 0 &&
            target_match(&draft->terms->target, &secret->hosts) == MATCH_NAMED &&
            may_go_in(secret, field) && (!secret->only_reads || only_reads(draft->request))) {
            draft->outcome->secrets |= (uint64_t)1 << i;
            return secret;
        }
    }
    return NULL;
}

/* Adds `text` to `out`, and returns whether it had a placeholder to replace. */
static bool fill_in(struct draft *draft, struct bytes field, struct bytes text, struct buf *out)
{
    static const char start[] = SECRET_PLACEHOLDER_START;
    const char *copied = text.data, *end = text.data + text.len;
    for (const char *at = copied; (at = memmem(at, (size_t)(end - at), start, sizeof start - 1));) {
        const struct secret *secret = find_secret(draft, field, (struct bytes){at, end - at});
        if (secret) {
            buf_add(out, copied, (size_t)(at - copied));
            buf_add_text(out, secret->value);
            copied = at + strlen(secret->placeholder);
        }
        at = secret ? copied : at + 1;
    }
    buf_add(out, copied, (size_t)(end - copied));
    return copied != text.data;
}

static bool fill_in_basic(struct draft *draft, const struct http_field *field)
{
    const size_t skip = strlen(BASIC);
    if (field->value.len <= skip || strncasecmp(field->value.data, BASIC, skip) != 0)
        return false;
    struct bytes given = {field->value.data + skip, field->value.len - skip};
    AUTO_BUF plain = buf_with_max(HTTP_LONGEST_HEAD);
    AUTO_BUF filled = buf_with_max(HTTP_LONGEST_HEAD);
    if (codec_add_unbase64(&plain, given) < 0 ||
        !fill_in(draft, field->name, buf_bytes(&plain), &filled))
        return false;
    json_auto_t *encoded = codec_json_base64(buf_bytes(&filled));
    buf_printf(draft->out, BASIC "%s", json_string_value(encoded));
    draft->out->overflowed |= filled.overflowed;
    if (!filled.overflowed && given.len <= CREDENTIALS_MAX)
        scrub_set_credentials(draft->scrub, bytes_of(json_string_value(encoded)), given);
    return true;
}

static void pass_field(struct draft *draft, const struct http_field *field)
{
    if (http_is_field_among(field->name, dropped_fields, COUNT_OF(dropped_fields)) ||
        (draft->scrub->count &&
         http_is_field_among(field->name, encoding_fields, COUNT_OF(encoding_fields))))
        return;
    buf_add(draft->out, field->name.data, field->name.len);
    buf_add_text(draft->out, ": ");
    if (!draft->terms->is_private)
        buf_add(draft->out, field->value.data, field->value.len);
    else if (!fill_in_basic(draft, field))
        fill_in(draft, field->name, field->value, draft->out);
    buf_add_text(draft->out, HTTP_LINE_END);
}

static void write_fields(struct draft *draft)
{
    const struct http_request *request = draft->request;
    struct http_field field;
    for (struct bytes rest = request->lines.fields, line; http_next_line(&rest, &line);)
        if (http_split_field(line, &field))
            pass_field(draft, &field);
    if (draft->scrub->count)
        http_write_field(draft->out, "Accept-Encoding", "identity");
    if (draft->outcome->has_body || http_find_field(&request->lines, "Content-Length").data)
        http_write_framing(draft->out, request->framing);
    if (draft->outcome->websocket) {
        http_write_field(draft->out, "Connection", "Upgrade");
        http_write_field(draft->out, "Upgrade", "websocket");
    } else if (draft->outcome->is_last) {
        http_write_field(draft->out, "Connection", "close");
    }
    http_write_head_end(draft->out);
}

static bool goes_to_upstream(const struct request_terms *terms)
{
    return terms->is_direct && terms->settings->upstream_fields;
}

static void write_start(struct draft *draft, struct bytes path, struct bytes query)
{
    const struct http_request *request = draft->request;
    char text[TARGET_TEXT_SIZE];
    struct bytes host = bytes_of(target_text(text, &draft->terms->target));
    bool whole_url = goes_to_upstream(draft->terms);
    http_write_request_line(draft->out, request->method, request->http_1_0, "%s%s%.*s%.*s",
                            whole_url ? "http://" : "", whole_url ? text : "", (int)path.len,
                            path.data, (int)query.len, query.data);
    host = request->host.data ? request->host : host;
    buf_printf(draft->out, "Host: %.*s" HTTP_LINE_END, (int)host.len, host.data);
    if (whole_url)
        buf_add_text(draft->out, draft->terms->settings->upstream_fields);
}

/* Finds the path and the query, once every name in the request has proved to be the target's. */
static enum verdict read_address(const struct request_terms *terms,
                                 const struct http_request *request, struct bytes *path,
                                 struct bytes *query)
{
    struct url url = {.rest = request->target};
    if (terms->is_direct ? !url_split(request->target, &url)
                         : request->target.data[0] != '/' && !bytes_equal(request->target, "*"))
        return VERDICT_MALFORMED;
    if ((terms->is_direct && !target_is_named(&terms->target, url.authority)) ||
        (request->host.data && !target_is_named(&terms->target, request->host)))
        return VERDICT_WRONG_NAME;
    const char *mark = memchr(url.rest.data, '?', url.rest.len);
    size_t len = mark ? (size_t)(mark - url.rest.data) : url.rest.len;
    *path = len ? (struct bytes){url.rest.data, len} : bytes_of("/");
    *query = (struct bytes){url.rest.data + len, url.rest.len - len};
    return path->data[0] == '#' ? VERDICT_MALFORMED : VERDICT_ALLOWED;
}

/* One would open a tunnel, and the others are answered with the request itself. */
static bool has_unsafe_method(const struct http_request *request)
{
    return http_is_word(request->method, "CONNECT") || http_is_word(request->method, "TRACE") ||
           http_is_word(request->method, "TRACK");
}

/* To any server: Python's also divides a line at these separators, and at those of Latin-1. */
static bool is_gap(char c)
{
    return c && strchr(" \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0", c);
}

/* Does it start with a method and a gap, or might it? Chunks start with a size, which we write. */
static bool may_pass_for_request(const struct http_request *request, struct bytes body)
{
    if (request->framing.kind == HTTP_CHUNKED)
        return false;
    size_t at = 0, end = body.len < request->framing.length ? body.len : request->framing.length;
    while (at < end && is_gap(body.data[at]))
        at++;
    if (at < end && !isalpha((unsigned char)body.data[at]))
        return false;
    while (at < end && http_is_token_char(body.data[at]))
        at++;
    return at == end || is_gap(body.data[at]);
}

bool request_filter_wants_body(const struct http_request *request)
{
    return request->framing.length && !http_find_field(&request->lines, "Expect").data;
}

static void foresee(const struct request_terms *terms, const struct http_request *request,
                    struct bytes body, struct request_outcome *outcome)
{
    struct bytes method = request->method;
    bool takes_body =
        bytes_equal(method, "POST") || bytes_equal(method, "PUT") || bytes_equal(method, "PATCH");
    outcome->has_body = request->framing.kind == HTTP_CHUNKED || request->framing.length;
    /* No other upgrade: after h2c, a client could ask for anything. */
    outcome->websocket = bytes_equal(method, "GET") && !outcome->has_body &&
                         http_is_word(http_find_field(&request->lines, "Upgrade"), "websocket");
    /* A server that expects no body may read one as a second request, unless it has to close. */
    outcome->is_last =
        terms->is_direct || request->http_1_0 ||
        (outcome->has_body && (!takes_body || may_pass_for_request(request, body))) ||
        http_lists_word(&request->lines, "Connection", "close");
}

enum verdict request_filter_pass(const struct request_terms *terms,
                                 const struct http_request *request, struct bytes body,
                                 struct scrub *scrub, struct buf *out,
                                 struct request_outcome *outcome)
{
    *outcome = (struct request_outcome){0};
    struct bytes query;
    enum verdict verdict = read_address(terms, request, &outcome->path, &query);
    if (verdict != VERDICT_ALLOWED)
        return verdict;
    AUTO_FREE char *normal = NULL;
    if (!rules_allow(&terms->settings->rules, &terms->target, request, outcome->path, &normal))
        return VERDICT_RULE;
    if (has_unsafe_method(request))
        return VERDICT_UNREADABLE;
    foresee(terms, request, body, outcome);
    struct draft draft = {terms, request, scrub, out, outcome};
    write_start(&draft, normal ? bytes_of(normal) : outcome->path, query);
    write_fields(&draft);
    return out->overflowed ? VERDICT_UNREADABLE : VERDICT_ALLOWED;
}
