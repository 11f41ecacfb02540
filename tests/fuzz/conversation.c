/* Both directions of a connection to a host that has a secret and rules. The first byte sets how
 * the rest is divided, and what kind of connection it is. 0xff gives the server the turn, and 0xfd
 * the client. The byte 0xfe stands for the value in the server's pieces, and for the placeholder in
 * the client's. */
#include "egress/conversation.h"
#include "http/url_path.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* No side sends this byte, so it shows where the value has gone. */
#define MARK '\xfd'
#define VALUE "the-\xfd-value"

static void require(bool holds)
{
    if (!holds)
        abort();
}

static struct settings *make_settings(void)
{
    static struct settings settings;
    static struct request_rule rules[2] = {{"a.example"}, {"a.example"}};
    if (settings.secrets.count)
        return &settings;
    AUTO_STRLIST hosts = {0};
    strlist_add(&hosts, "a.example");
    require(codec_init() == 0 &&
            secrets_add(&settings.secrets, "KEY", &hosts, bytes_of(VALUE), NULL) == 0);
    strlist_add(&rules[0].paths, "/v1/*");
    strlist_add(&rules[1].paths, "/a/*/b");
    settings.rules = (struct rules){rules, COUNT_OF(rules)};
    return &settings;
}

static void check_path(struct bytes target)
{
    const char *query = memchr(target.data, '?', target.len);
    target.len = query ? (size_t)(query - target.data) : target.len;
    AUTO_FREE char *normal = url_path_normal(target);
    require(normal && bytes_equal(target, normal) && !strstr(normal, "/../"));
    require(strncmp(normal, "/v1/", 4) == 0 || strncmp(normal, "/a/", 3) == 0);
}

/* Returns the rest, after a body that holds no value. */
static struct bytes check_body(struct http_framing framing, struct bytes sent)
{
    struct http_body body = http_body_to_pass_on(framing);
    for (struct bytes piece; sent.len && !http_body_is_done(&body);) {
        ssize_t len = http_body_next(&body, sent, &piece, NULL);
        require(len > 0 && !memchr(piece.data, MARK, piece.len));
        sent = (struct bytes){sent.data + len, sent.len - (size_t)len};
    }
    return sent;
}

/* The server gets whole requests, for its own name and allowed paths, with the value in fields
 * alone. */
static void check_requests(const struct conversation *talk)
{
    const struct http_rules rules = {.head_max = REPLY_PENDING_MAX};
    for (struct bytes sent = buf_bytes(&talk->to_server); sent.len;) {
        struct http_request request;
        ssize_t len = http_parse_request(sent, &rules, &request, NULL);
        require(len > 0 && target_is_named(&talk->terms.target, request.host));
        require(!memchr(request.lines.first.data, MARK, request.lines.first.len));
        require(talk->terms.is_private || !memchr(sent.data, MARK, sent.len));
        check_path(request.target);
        sent = check_body(request.framing, (struct bytes){sent.data + len, sent.len - (size_t)len});
        if (http_find_field(&request.lines, "Upgrade").data && talk->reply.phase == REPLY_FRAMES)
            return;
    }
}

static enum verdict feed(struct conversation *talk, struct bytes piece, size_t step)
{
    bool from_server = piece.data[0] == '\xff';
    AUTO_BUF text = buf_with_max(64 * MIB);
    for (size_t i = from_server; i < piece.len; i++)
        if (piece.data[i] == '\xfe')
            buf_add_text(&text,
                         from_server ? VALUE : make_settings()->secrets.items[0].placeholder);
        else if (piece.data[i] != MARK)
            buf_add(&text, piece.data + i, 1);
    enum verdict verdict = VERDICT_ALLOWED;
    for (size_t at = 0; at < text.len && verdict == VERDICT_ALLOWED; at += step) {
        struct bytes part = {text.data + at, text.len - at < step ? text.len - at : step};
        if (from_server && talk->phase != REQUEST_NONE)
            verdict = conversation_from_server(talk, part);
        else if (!from_server && conversation_wants_client(talk))
            verdict = conversation_from_client(talk, part);
    }
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct request_terms terms = {make_settings(), .is_direct = data[0] & 0x80,
                                  .is_private = !(data[0] & 0x40)};
    require(target_parse(bytes_of("a.example:443"), &terms.target));
    struct conversation talk;
    conversation_init(&talk, &terms);
    enum verdict verdict = VERDICT_ALLOWED;
    for (size_t at = 1, len; at < size && verdict == VERDICT_ALLOWED; at += len) {
        for (len = 1; at + len < size && data[at + len] != 0xff && data[at + len] != (uint8_t)MARK;)
            len++;
        verdict =
            feed(&talk, (struct bytes){(const char *)data + at, len}, 1 + 9 * (data[0] & 0x3f));
    }
    if (verdict == VERDICT_ALLOWED && talk.phase != REQUEST_NONE)
        verdict = conversation_server_closed(&talk);
    check_requests(&talk);
    if (verdict != VERDICT_ALLOWED)
        conversation_refuse(&talk, verdict);
    require(!bytes_contain(buf_bytes(&talk.to_client), VALUE));
    conversation_free(&talk);
    return 0;
}
