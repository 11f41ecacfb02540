/* Both directions of one connection through the proxy. The first byte sets how the rest is divided,
 * and whether there is an upstream proxy. A piece that starts with 0xff is the server's. */
#include "egress/exchange.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

/* What is matched and recorded must mean the same to whoever reads it again. */
static void check_target(const struct target *target)
{
    char text[TARGET_TEXT_SIZE];
    struct target again;
    require(target_parse(bytes_of(target_text(text, target)), &again));
    require(strcmp(again.host, target->host) == 0 && again.port == target->port);
}

/* The server gets one request, for the allowed host, and nothing behind it. */
static void check_request(const struct exchange *exchange)
{
    struct bytes sent = buf_bytes(&exchange->to_server);
    const struct http_rules rules = {.head_max = HTTP_LONGEST_HEAD};
    struct http_request request;
    struct target named;
    if (sent.len >= rules.head_max)
        return;
    ssize_t len = http_parse_request(sent, &rules, &request, NULL);
    require(len > 0 && target_parse(request.host, &named));
    require(strcmp(named.host, exchange->target.host) == 0);
    struct http_body body = http_body_to_pass_on(request.framing);
    struct bytes content;
    for (size_t used = (size_t)len; used < sent.len; used += (size_t)len) {
        len = http_body_next(&body, (struct bytes){sent.data + used, sent.len - used}, &content,
                             NULL);
        require(len > 0);
    }
}

static enum verdict feed(struct exchange *exchange, struct bytes piece)
{
    bool opening = exchange->client == CLIENT_OPENING;
    if (!opening && (piece.data[0] == '\xff' || !exchange_wants_client(exchange)))
        return exchange_from_server(exchange, (struct bytes){piece.data + 1, piece.len - 1});
    enum verdict verdict = exchange_from_client(exchange, piece);
    if (verdict != VERDICT_ALLOWED || !opening || exchange->client == CLIENT_OPENING)
        return verdict;
    check_target(&exchange->target);
    return exchange_connected(exchange);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    bool upstream = data[0] & 0x80;
    size_t step = 1 + (data[0] & 0x7f);
    struct exchange exchange;
    exchange_init(&exchange, upstream ? "" : NULL);
    enum verdict verdict = VERDICT_ALLOWED;
    for (size_t at = 1, len; at < size && verdict == VERDICT_ALLOWED; at += len) {
        len = size - at < step ? size - at : step;
        const uint8_t *mark = memchr(data + at + 1, 0xff, len - 1);
        len = mark ? (size_t)(mark - data) - at : len;
        verdict = feed(&exchange, (struct bytes){(const char *)data + at, len});
    }
    if ((exchange.client == CLIENT_BODY || exchange.client == CLIENT_DONE) &&
        !(upstream && exchange.tunnel))
        check_request(&exchange);
    exchange_refuse(&exchange, verdict);
    exchange_free(&exchange);
    return 0;
}
