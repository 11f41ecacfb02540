#include "egress/exchange.h"

#include "egress/tls.h"
#include "http/write.h"

#include <ctype.h>
#include <string.h>

enum { METHOD_MAX = 32, SWITCHING_PROTOCOLS = 101 };

#define HELD_MAX (HTTP_LONGEST_HEAD + 2 * EXCHANGE_INPUT_MAX)
/* Rewriting line ends can double a head. */
#define PENDING_MAX (4 * HELD_MAX)

/* A bare LF may end a line, since what we pass on always has CRLF. */
static const struct http_rules rules = {.head_max = HTTP_LONGEST_HEAD, .bare_lf = true};

static const char *const hop_fields[] = {
    "Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Upgrade",
};

void exchange_init(struct exchange *exchange, const char *upstream_fields)
{
    *exchange = (struct exchange){
        .upstream_fields = upstream_fields,
        .from_client = buf_with_max(HELD_MAX),
        .from_server = buf_with_max(HELD_MAX),
        .to_client = buf_with_max(PENDING_MAX),
        .to_server = buf_with_max(PENDING_MAX),
    };
}

void exchange_free(struct exchange *exchange)
{
    buf_free(&exchange->from_client);
    buf_free(&exchange->from_server);
    buf_free(&exchange->to_client);
    buf_free(&exchange->to_server);
}

static bool is_destination(const struct exchange *exchange, struct bytes authority)
{
    return target_is_named(&exchange->target, authority) ||
           (exchange->alias.port && target_is_named(&exchange->alias, authority));
}

static bool is_server_name(const struct exchange *exchange, struct bytes name)
{
    return !bytes_contain(name, ":") && is_destination(exchange, name);
}

static bool is_hop_field(struct bytes line)
{
    struct http_field field;
    if (!http_split_field(line, &field))
        return false;
    for (size_t i = 0; i < COUNT_OF(hop_fields); i++)
        if (http_is_word(field.name, hop_fields[i]))
            return true;
    return false;
}

/* Adds the fields that are meant for the far end, then those that make this exchange the
 * connection's last, and the empty line. */
static void pass_fields(struct buf *into, struct bytes fields, bool websocket)
{
    for (struct bytes line; http_next_line(&fields, &line);)
        if (!is_hop_field(line))
            http_write_line(into, line);
    http_write_field(into, "Connection", websocket ? "Upgrade" : "close");
    if (websocket)
        http_write_field(into, "Upgrade", "websocket");
    http_write_head_end(into);
}

static void begin_body(struct exchange *exchange, const struct http_request *request)
{
    /* No other upgrade: after h2c, a client could name any host. */
    exchange->websocket = http_is_word(http_find_field(&request->lines, "Upgrade"), "websocket");
    pass_fields(&exchange->to_server, request->lines.fields, exchange->websocket);
    exchange->body = http_body_to_pass_on(request->framing);
    exchange->client = CLIENT_BODY;
    exchange->server = SERVER_HEAD;
}

static enum verdict open_tunnel(struct exchange *exchange, const struct http_request *request)
{
    struct target target;
    if (!target_parse(request->target, &target) || !target.port)
        return VERDICT_MALFORMED;
    exchange->target = target;
    exchange->tunnel = true;
    exchange->client = CLIENT_SNIFFING;
    exchange->server = exchange->upstream_fields ? SERVER_UPSTREAM : SERVER_OPAQUE;
    if (exchange->upstream_fields) {
        char text[TARGET_TEXT_SIZE];
        struct buf *out = &exchange->to_server;
        http_write_request_line(out, request->method, false, "%s", target_text(text, &target));
        http_write_field(out, "Host", text);
        buf_add_text(out, exchange->upstream_fields);
        http_write_head_end(out);
    }
    return VERDICT_ALLOWED;
}

enum verdict exchange_open_direct(struct exchange *exchange, struct bytes destination)
{
    exchange->direct = true;
    return open_tunnel(
        exchange, &(struct http_request){.method = bytes_of("CONNECT"), .target = destination});
}

static enum verdict open_request(struct exchange *exchange, const struct http_request *request)
{
    struct url url;
    struct target target;
    if (!url_split(request->target, &url) || url.scheme.len != strlen("http") ||
        !url_target(&url, &target))
        return VERDICT_MALFORMED;
    exchange->target = target;
    if (request->host.data && !target_is_named(&target, request->host))
        return VERDICT_WRONG_NAME;
    /* The operator's proxy would send a TRACE back, with the password that we add. */
    if (exchange->upstream_fields && http_is_word(request->method, "TRACE"))
        return VERDICT_MALFORMED;

    char text[TARGET_TEXT_SIZE];
    target_text(text, &target);
    struct buf *out = &exchange->to_server;
    bool whole_url = exchange->upstream_fields, rooted = url.rest.len && url.rest.data[0] == '/';
    http_write_request_line(out, request->method, request->http_1_0, "%s%s%s%.*s",
                            whole_url ? "http://" : "", whole_url ? text : "", rooted ? "" : "/",
                            (int)url.rest.len, url.rest.data);
    if (!request->host.data)
        http_write_field(out, "Host", text);
    if (exchange->upstream_fields)
        buf_add_text(out, exchange->upstream_fields);
    begin_body(exchange, request);
    return VERDICT_ALLOWED;
}

static enum verdict read_opening(struct exchange *exchange)
{
    struct http_request request;
    ssize_t len = http_parse_request(buf_bytes(&exchange->from_client), &rules, &request, NULL);
    if (len < 0 || !http_is_token_char(buf_text(&exchange->from_client)[0]))
        return VERDICT_MALFORMED;
    if (len == 0)
        return VERDICT_ALLOWED;
    enum verdict verdict = bytes_equal(request.method, "CONNECT")
                               ? open_tunnel(exchange, &request)
                               : open_request(exchange, &request);
    buf_consume(&exchange->from_client, (size_t)len);
    return verdict;
}

static void pass_held(struct exchange *exchange, size_t upto)
{
    buf_add(&exchange->to_server, buf_text(&exchange->from_client) + exchange->passed,
            upto - exchange->passed);
    exchange->passed = upto;
}

static void drop_held(struct exchange *exchange, size_t len)
{
    buf_consume(&exchange->from_client, len);
    exchange->passed = 0;
}

static bool line_has_version(const char *line, const char *end)
{
    for (; end - line >= (ssize_t)strlen("HTTP/"); line++)
        if (strncasecmp(line, "HTTP/", strlen("HTTP/")) == 0)
            return true;
    return false;
}

/* Errs towards HTTP: a lenient server skips empty lines, and takes any space between words. */
static enum client_phase guess_protocol(struct bytes held)
{
    /* Any TLS record: a server may pass over an alert and read the hello behind it. */
    if (held.data[0] >= TLS_HANDSHAKE_RECORD - 2 && held.data[0] <= TLS_HANDSHAKE_RECORD + 2)
        return CLIENT_HELLO;
    const char *end = held.data + held.len;
    const char *method = held.data;
    while (method < end && isspace((unsigned char)*method))
        method++;
    const char *after = method;
    while (after < end && http_is_token_char(*after))
        after++;
    if (after - method > METHOD_MAX)
        return CLIENT_OPAQUE;
    const char *line_end = memchr(method, '\n', (size_t)(end - method));
    if (line_end)
        return line_has_version(method, line_end) ? CLIENT_HEAD : CLIENT_OPAQUE;
    return after == end || (after > method && isspace((unsigned char)*after)) ? CLIENT_SNIFFING
                                                                              : CLIENT_OPAQUE;
}

/* A length, such as the packets of MySQL and MongoDB start with, can look like a TLS record's type.
 * Most servers want version 3 next. Go's takes others, but only before a hello or a warning, which
 * both begin with 1; and a server might skip an empty record. */
static enum client_phase tell_length_from_tls(const struct exchange *exchange)
{
    enum { MAJOR_VERSION = 1, LENGTH = 3, CONTENT = 5 };
    const char *record = buf_text(&exchange->from_client);
    if (exchange->greeted)
        return CLIENT_OPAQUE;
    if (exchange->from_client.len <= CONTENT)
        return CLIENT_SNIFFING;
    bool empty = !record[LENGTH] && !record[LENGTH + 1];
    return record[MAJOR_VERSION] == 3 || record[CONTENT] == 1 || empty ? CLIENT_HELLO
                                                                       : CLIENT_OPAQUE;
}

/* Other protocols pass on ports other than the web's. So that theirs are not held up, the first
 * line goes on as it comes; but not its end, without which no web server acts. */
static enum verdict sniff(struct exchange *exchange)
{
    bool web = exchange->target.port == 80 || exchange->target.port == 443;
    size_t len = exchange->from_client.len;
    enum client_phase guess = guess_protocol(buf_bytes(&exchange->from_client));
    if (guess == CLIENT_HELLO && !web) {
        exchange->client = tell_length_from_tls(exchange);
        return VERDICT_ALLOWED;
    }
    if ((guess == CLIENT_OPAQUE && web) || (guess == CLIENT_SNIFFING && len >= HTTP_LONGEST_HEAD))
        return VERDICT_MALFORMED;
    if (guess == CLIENT_SNIFFING && !web)
        pass_held(exchange, len);
    exchange->client = guess;
    return VERDICT_ALLOWED;
}

static enum verdict read_hello(struct exchange *exchange)
{
    AUTO_BUF name = buf_with_max(TARGET_HOST_SIZE);
    int rc = tls_server_name(buf_bytes(&exchange->from_client), &name);
    if (rc < 0 || (rc == 0 && exchange->from_client.len >= HTTP_LONGEST_HEAD))
        return VERDICT_MALFORMED;
    if (rc == 0)
        return VERDICT_ALLOWED;
    /* With no name, a shared server would choose the site by what the encrypted part says. */
    if (name.len ? !is_server_name(exchange, buf_bytes(&name)) : !exchange->target.numeric)
        return VERDICT_WRONG_NAME;
    exchange->client = CLIENT_OPAQUE;
    return VERDICT_ALLOWED;
}

static enum verdict read_inner_head(struct exchange *exchange)
{
    struct http_request request;
    ssize_t len = http_parse_request(buf_bytes(&exchange->from_client), &rules, &request, NULL);
    if (len <= 0)
        return len < 0 ? VERDICT_MALFORMED : VERDICT_ALLOWED;
    if (request.target.data[0] != '/' && !bytes_equal(request.target, "*"))
        return VERDICT_MALFORMED;
    if (!is_destination(exchange, request.host))
        return VERDICT_WRONG_NAME;
    size_t line_len = request.lines.first.len;
    bool has_cr = exchange->passed > line_len;
    if (!has_cr)
        pass_held(exchange, line_len);
    buf_add_text(&exchange->to_server, has_cr ? "\n" : "\r\n");
    begin_body(exchange, &request);
    drop_held(exchange, (size_t)len);
    return VERDICT_ALLOWED;
}

static enum verdict read_body(struct exchange *exchange)
{
    struct bytes held = buf_bytes(&exchange->from_client), content;
    size_t used = 0;
    for (ssize_t len = 1; len > 0; used += (size_t)len) {
        struct bytes rest = {held.data + used, held.len - used};
        len = http_body_next(&exchange->body, rest, &content, NULL);
        if (len < 0)
            return VERDICT_MALFORMED;
    }
    pass_held(exchange, used);
    drop_held(exchange, used);
    if (http_body_is_done(&exchange->body))
        exchange->client = CLIENT_DONE;
    return VERDICT_ALLOWED;
}

static enum verdict read_nothing(struct exchange *exchange)
{
    drop_held(exchange, exchange->from_client.len);
    return VERDICT_ALLOWED;
}

static enum verdict read_opaque(struct exchange *exchange)
{
    pass_held(exchange, exchange->from_client.len);
    return read_nothing(exchange);
}

static enum verdict checked(const struct exchange *exchange, enum verdict verdict)
{
    bool overflowed = exchange->from_client.overflowed || exchange->from_server.overflowed ||
                      exchange->to_client.overflowed || exchange->to_server.overflowed;
    return overflowed ? VERDICT_MALFORMED : verdict;
}

static enum verdict advance_client(struct exchange *exchange)
{
    static enum verdict (*const steps[])(struct exchange *) = {
        [CLIENT_OPENING] = read_opening, [CLIENT_SNIFFING] = sniff, [CLIENT_HELLO] = read_hello,
        [CLIENT_HEAD] = read_inner_head, [CLIENT_BODY] = read_body, [CLIENT_DONE] = read_nothing,
        [CLIENT_OPAQUE] = read_opaque,
    };
    while (exchange->from_client.len && exchange_wants_client(exchange)) {
        enum client_phase before = exchange->client;
        enum verdict verdict = steps[before](exchange);
        if (verdict != VERDICT_ALLOWED || exchange->client == before)
            return checked(exchange, verdict);
    }
    return checked(exchange, VERDICT_ALLOWED);
}

bool exchange_wants_client(const struct exchange *exchange)
{
    return !exchange->inspected && (!exchange->tunnel || exchange->answered);
}

enum verdict exchange_from_client(struct exchange *exchange, struct bytes data)
{
    buf_add(&exchange->from_client, data.data, data.len);
    return advance_client(exchange);
}

void exchange_refuse(struct exchange *exchange, enum verdict verdict)
{
    AUTO_FREE char *hint = verdict_hint(verdict, &exchange->target);
    verdict_answer(verdict, hint, &exchange->to_client);
}

static enum verdict establish(struct exchange *exchange)
{
    if (!exchange->direct) {
        verdict_write_status(VERDICT_ALLOWED, &exchange->to_client);
        http_write_head_end(&exchange->to_client);
    }
    exchange->answered = true;
    exchange->server = SERVER_OPAQUE;
    return advance_client(exchange);
}

enum verdict exchange_connected(struct exchange *exchange)
{
    return exchange->tunnel && !exchange->upstream_fields ? establish(exchange) : VERDICT_ALLOWED;
}

/* The client must learn that this answer is the last, or it would send its next request here. */
static void pass_answer(struct exchange *exchange, const struct http_response *response)
{
    struct bytes fields = response->lines.fields;
    bool switched = response->status == SWITCHING_PROTOCOLS && exchange->websocket;
    http_write_line(&exchange->to_client, response->lines.first);
    if (switched || response->status >= 200) {
        pass_fields(&exchange->to_client, fields, switched);
        exchange->server = SERVER_OPAQUE;
    } else {
        buf_add(&exchange->to_client, fields.data, fields.len);
        http_write_head_end(&exchange->to_client);
    }
    if (switched)
        exchange->client = CLIENT_OPAQUE;
    exchange->answered = true;
}

enum verdict exchange_from_server(struct exchange *exchange, struct bytes data)
{
    struct buf *held = &exchange->from_server;
    buf_add(held, data.data, data.len);
    while (exchange->server != SERVER_OPAQUE) {
        struct http_response response;
        ssize_t len = http_parse_response(buf_bytes(held), &response);
        if (len == 0)
            return checked(exchange, VERDICT_ALLOWED);
        if (exchange->server == SERVER_UPSTREAM) {
            if (len < 0 || response.status / 100 != 2)
                return VERDICT_UPSTREAM_FAILED;
            enum verdict verdict = establish(exchange);
            if (verdict != VERDICT_ALLOWED)
                return verdict;
        } else if (len < 0) {
            exchange->server = SERVER_OPAQUE; /* the client may make sense of it */
            exchange->answered = true;
            break;
        } else {
            pass_answer(exchange, &response);
        }
        buf_consume(held, (size_t)len);
    }
    exchange->greeted |=
        held->len && exchange->client == CLIENT_SNIFFING && !exchange->from_client.len;
    buf_add(&exchange->to_client, held->data, held->len);
    buf_consume(held, held->len);
    return checked(exchange, VERDICT_ALLOWED);
}
