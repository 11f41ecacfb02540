#include "egress/conversation.h"

#include "http/write.h"

#include <stdio.h>

#define HELD_MAX (HTTP_LONGEST_HEAD + WEBSOCKET_WHOLE_MAX + 2 * CONVERSATION_INPUT_MAX)

/* A bare LF may end a line, since what we pass on always has CRLF. */
static const struct http_rules head_rules = {.head_max = HTTP_LONGEST_HEAD, .bare_lf = true};

/* A value that has been replaced stays known here, since the server may still repeat it. */
static void learn_secrets(struct conversation *talk)
{
    const struct settings *settings = talk->terms.settings;
    for (size_t i = 0; i < settings->secrets.count; i++)
        if (target_match(&talk->terms.target, &settings->secrets.items[i].hosts) == MATCH_NAMED)
            scrub_add_secret(&talk->scrub, &settings->secrets.items[i]);
    talk->renewals = settings->renewals;
}

void conversation_init(struct conversation *talk, const struct request_terms *terms)
{
    *talk = (struct conversation){
        .terms = *terms,
        .from_client = buf_with_max(HELD_MAX),
        .from_server = buf_with_max(HELD_MAX),
        .to_client = buf_with_max(REPLY_PENDING_MAX),
        .to_server = buf_with_max(REPLY_PENDING_MAX),
    };
    learn_secrets(talk);
}

void conversation_free(struct conversation *talk)
{
    reply_filter_free(&talk->reply);
    scrub_free(&talk->scrub);
    buf_free(&talk->from_client);
    buf_free(&talk->from_server);
    buf_free(&talk->to_client);
    buf_free(&talk->to_server);
}

static enum verdict pass_head(struct conversation *talk, const struct http_request *request,
                              struct bytes body)
{
    if (talk->renewals != talk->terms.settings->renewals)
        learn_secrets(talk);
    AUTO_BUF head = buf_with_max(4 * HTTP_LONGEST_HEAD);
    struct request_outcome outcome;
    enum verdict verdict =
        request_filter_pass(&talk->terms, request, body, &talk->scrub, &head, &outcome);
    if (verdict == VERDICT_RULE)
        snprintf(talk->detail, sizeof talk->detail, "%.*s %.*s", (int)request->method.len,
                 request->method.data, (int)outcome.path.len, outcome.path.data);
    if (verdict != VERDICT_ALLOWED)
        return verdict;
    buf_add(&talk->to_server, head.data, head.len);
    talk->secrets |= outcome.secrets;
    talk->body = http_body_to_pass_on(request->framing);
    talk->chunked = request->framing.kind == HTTP_CHUNKED;
    talk->phase = outcome.has_body ? REQUEST_BODY : REQUEST_SENT;
    reply_filter_expect(&talk->reply, (struct reply_terms){bytes_equal(request->method, "HEAD"),
                                                           request->http_1_0, outcome.websocket,
                                                           outcome.has_body, outcome.is_last});
    return VERDICT_ALLOWED;
}

static enum verdict read_head(struct conversation *talk, struct bytes input, size_t *used)
{
    /* Some clients end a body with one more line end. */
    if ((*used = input.data[0] == '\r' || input.data[0] == '\n'))
        return VERDICT_ALLOWED;
    struct http_request request;
    ssize_t len = http_parse_request(input, &head_rules, &request, NULL);
    talk->reply.begun = false;
    if (len < 0 || !http_is_token_char(input.data[0]))
        return VERDICT_UNREADABLE;
    struct bytes body = {input.data + len, input.len - (size_t)len};
    bool can_wait = input.len < HTTP_LONGEST_HEAD;
    if (!len || (!body.len && can_wait && request_filter_wants_body(&request)))
        return VERDICT_ALLOWED;
    *used = (size_t)len;
    return pass_head(talk, &request, body);
}

static enum verdict read_body(struct conversation *talk, struct bytes input, size_t *used)
{
    struct bytes piece;
    ssize_t len = http_body_next(&talk->body, input, &piece, NULL);
    if (len < 0)
        return VERDICT_UNREADABLE;
    *used = (size_t)len;
    char room[HTTP_CHUNK_START_SIZE];
    bool is_chunk = talk->chunked && piece.len;
    struct bytes start = is_chunk ? http_chunk_start(room, piece.len) : bytes_of("");
    buf_add(&talk->to_server, start.data, start.len);
    buf_add(&talk->to_server, piece.data, piece.len);
    buf_add_text(&talk->to_server, is_chunk ? HTTP_LINE_END : "");
    if (http_body_is_done(&talk->body)) {
        buf_add_text(&talk->to_server, talk->chunked ? HTTP_LAST_CHUNK : "");
        talk->phase = REQUEST_SENT;
    }
    return VERDICT_ALLOWED;
}

static enum verdict read_opaque(struct conversation *talk, struct bytes input, size_t *used)
{
    buf_add(&talk->to_server, input.data, *used = input.len);
    return VERDICT_ALLOWED;
}

/* Moves on once both the request and its reply are whole. */
static void take_turn(struct conversation *talk)
{
    if (talk->phase != REQUEST_SENT)
        return;
    if (reply_filter_has_switched(&talk->reply))
        talk->phase = REQUEST_OPAQUE;
    else if (talk->reply.phase == REPLY_DONE)
        talk->phase = talk->reply.terms.is_last ? REQUEST_NONE : REQUEST_HEAD;
}

/* What is to be read: `data` itself, unless something waits before it. */
static struct bytes join(struct buf *held, struct bytes data)
{
    if (!held->len)
        return data;
    buf_add(held, data.data, data.len);
    return buf_bytes(held);
}

static void keep_rest(struct buf *held, struct bytes rest)
{
    if (held->len)
        buf_consume(held, held->len - rest.len);
    else if (rest.len)
        buf_add(held, rest.data, rest.len);
}

static enum verdict checked(const struct conversation *talk, enum verdict verdict)
{
    if (talk->from_server.overflowed || talk->to_client.overflowed)
        return VERDICT_BAD_REPLY;
    return talk->from_client.overflowed || talk->to_server.overflowed ? VERDICT_UNREADABLE
                                                                      : verdict;
}

enum verdict conversation_from_client(struct conversation *talk, struct bytes data)
{
    static enum verdict (*const steps[REQUEST_NONE + 1])(struct conversation *, struct bytes,
                                                         size_t *) = {
        [REQUEST_HEAD] = read_head, [REQUEST_BODY] = read_body, [REQUEST_OPAQUE] = read_opaque};
    struct bytes rest = join(&talk->from_client, data);
    enum verdict verdict = VERDICT_ALLOWED;
    for (size_t used = 1; used && rest.len && steps[talk->phase] && verdict == VERDICT_ALLOWED;) {
        used = 0;
        verdict = steps[talk->phase](talk, rest, &used);
        rest = (struct bytes){rest.data + used, rest.len - used};
        take_turn(talk);
    }
    keep_rest(&talk->from_client, rest);
    return checked(talk, verdict);
}

enum verdict conversation_from_server(struct conversation *talk, struct bytes data)
{
    struct bytes rest = join(&talk->from_server, data);
    for (ssize_t used = 1; used && rest.len;) {
        used = reply_filter_pass(&talk->reply, &talk->scrub, rest, &talk->to_client);
        if (used < 0)
            return VERDICT_BAD_REPLY;
        rest = (struct bytes){rest.data + used, rest.len - (size_t)used};
    }
    /* It answers a request that we never saw, so nothing more can be matched up. */
    if (rest.len && talk->reply.phase == REPLY_DONE) {
        talk->phase = REQUEST_NONE;
        rest.len = 0;
    }
    keep_rest(&talk->from_server, rest);
    take_turn(talk);
    return conversation_from_client(talk, bytes_of(""));
}

enum verdict conversation_server_closed(struct conversation *talk)
{
    bool is_lost = talk->reply.phase == REPLY_GATHERED;
    talk->is_cut_short = !reply_filter_end(&talk->reply, &talk->scrub, &talk->to_client);
    talk->phase = REQUEST_NONE;
    return checked(talk, is_lost ? VERDICT_BAD_REPLY : VERDICT_ALLOWED);
}

void conversation_refuse(struct conversation *talk, enum verdict verdict)
{
    talk->phase = REQUEST_NONE;
    buf_free(&talk->to_server);
    talk->is_cut_short = talk->reply.begun || talk->to_client.overflowed;
    if (talk->to_client.overflowed)
        buf_free(&talk->to_client);
    if (talk->is_cut_short)
        return;
    AUTO_FREE char *hint =
        verdict_explain(verdict, &talk->terms.target, &talk->terms.settings->rules, talk->detail);
    verdict_answer(verdict, hint, &talk->to_client);
}

bool conversation_wants_client(const struct conversation *talk)
{
    return talk->phase != REQUEST_NONE && talk->from_client.len < HTTP_LONGEST_HEAD;
}

bool conversation_is_idle(const struct conversation *talk)
{
    return talk->reply.phase == REPLY_DONE;
}
