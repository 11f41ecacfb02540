#include "e2b/stream.h"

#include "e2b/refusals.h"
#include "e2b/wire.h"
#include "io/loop.h"

#include <sys/queue.h>

#define LIGHT_BYTES (128 * KIB)
#define MESSAGE_OVERHEAD 256
#define KEEP_ALIVE_MAX_S 50

struct message {
    STAILQ_ENTRY(message) link;
    json_t *value;
    size_t size;
    void (*refine)(json_t *value);
    int flags;
};

struct e2b_stream {
    struct api_call *call;
    enum e2b_framing framing;
    struct e2b_stream_hooks hooks;
    bool open, ended, broken;

    STAILQ_HEAD(, message) queue;
    size_t waiting_bytes;
    struct message *encoding; /* a worker has it, */
    struct buf text;          /* and this */

    json_t *keep_alive;
    uint64_t keep_alive_ms;
    struct event *timer;
};

static struct connection *connection_of(const struct e2b_stream *stream)
{
    return api_connection(stream->call);
}

static int add_text(const char *data, size_t len, void *text)
{
    return buf_add(text, data, len) < 0 ? -1 : 0;
}

/* In ASCII, since Python's client ends a line at any of Unicode's line separators. */
static void encode(void *context)
{
    struct e2b_stream *stream = context;
    struct message *message = stream->encoding;
    bool in_envelope = stream->framing == E2B_ENVELOPES;
    if (message->refine)
        message->refine(message->value);
    buf_add(&stream->text, (char[E2B_ENVELOPE_SIZE]){0}, in_envelope ? E2B_ENVELOPE_SIZE : 0);
    json_dump_callback(message->value, add_text, &stream->text, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(mem_take(&message->value));
    if (in_envelope)
        e2b_seal_envelope(&stream->text, 0, message->flags);
    else
        buf_add_text(&stream->text, "\n");
}

static struct message *take_first(struct e2b_stream *stream)
{
    struct message *message = STAILQ_FIRST(&stream->queue);
    STAILQ_REMOVE_HEAD(&stream->queue, link);
    stream->waiting_bytes -= message->size;
    return message;
}

static void transmit(struct e2b_stream *stream)
{
    free(mem_take(&stream->encoding));
    if (connection_of(stream))
        http_send_taking(connection_of(stream), &stream->text);
    buf_free(&stream->text);
}

static void stream_free(struct e2b_stream *stream)
{
    loop_drop(&stream->timer);
    json_decref(stream->keep_alive);
    free(stream);
}

static void on_encoded(void *context);

/* The end of a reply has a deadline, and counts against its tenant. So a cell's last lines, which
 * may be large, go out at once. A command's client may read its few last messages much later. */
static bool must_wait(struct e2b_stream *stream)
{
    const struct connection *connection = connection_of(stream);
    if (!connection || (stream->ended && stream->framing == E2B_LINES))
        return false;
    return STAILQ_EMPTY(&stream->queue) ? !http_is_drained(connection) : http_is_behind(connection);
}

/* False if that was the end of it. */
static bool advance(struct e2b_stream *stream)
{
    while (!stream->encoding && !STAILQ_EMPTY(&stream->queue)) {
        if (must_wait(stream))
            return true;
        stream->encoding = take_first(stream);
        if (!connection_of(stream)) {
            json_decref(stream->encoding->value);
        } else if (stream->encoding->size <= LIGHT_BYTES) {
            encode(stream);
        } else {
            workers_add(service_workers(api_site(stream->call)->service),
                        (struct chore){encode, on_encoded, stream});
            return true;
        }
        transmit(stream);
    }
    if (stream->encoding || !stream->ended || must_wait(stream))
        return true;
    api_finish(stream->call, !stream->broken);
    stream_free(stream);
    return false;
}

static void on_drained(struct api_call *call)
{
    struct e2b_stream *stream = api_state(call);
    if (advance(stream) && !stream->ended && stream->hooks.drained)
        stream->hooks.drained(stream->hooks.context);
}

static void on_encoded(void *context)
{
    struct e2b_stream *stream = context;
    transmit(stream);
    on_drained(stream->call);
}

static void on_gone(struct api_call *call)
{
    struct e2b_stream *stream = api_state(call);
    if (advance(stream) && !stream->ended)
        stream->hooks.gone(stream->hooks.context);
}

struct e2b_stream *e2b_stream_new(struct api_call *call, enum e2b_framing framing,
                                  struct e2b_stream_hooks hooks)
{
    static const struct api_hooks api_hooks = {.drained = on_drained, .gone = on_gone};
    const char *asked = http_header(api_head(call), "Keepalive-Ping-Interval");
    uint64_t seconds;
    if (!asked || !http_parse_number(bytes_of(asked), &seconds) || !seconds ||
        seconds > KEEP_ALIVE_MAX_S)
        seconds = KEEP_ALIVE_MAX_S;
    struct e2b_stream *stream = mem_alloc(sizeof *stream);
    *stream = (struct e2b_stream){call, framing, hooks, .text = buf_with_max(HTTP_REPLY_MAX),
                                  .keep_alive_ms = 1000 * seconds};
    STAILQ_INIT(&stream->queue);
    api_accept(call, &api_hooks, stream);
    return stream;
}

void e2b_stream_open(struct e2b_stream *stream)
{
    const char *type = stream->framing == E2B_LINES ? "application/x-ndjson" : E2B_STREAM_TYPE;
    if (!stream->open && connection_of(stream))
        http_begin(connection_of(stream),
                   &(struct http_reply){200, type, "X-Accel-Buffering: no\r\n"},
                   HTTP_UNKNOWN_LENGTH);
    stream->open = true;
}

bool e2b_stream_is_open(const struct e2b_stream *stream)
{
    return stream->open;
}

void e2b_stream_let_last(struct e2b_stream *stream)
{
    if (connection_of(stream))
        http_let_last(connection_of(stream));
}

static void enqueue(struct e2b_stream *stream, struct message message)
{
    struct message *kept = mem_alloc(sizeof *kept);
    *kept = message;
    stream->waiting_bytes += kept->size += MESSAGE_OVERHEAD;
    STAILQ_INSERT_TAIL(&stream->queue, kept, link);
    e2b_stream_open(stream);
}

void e2b_stream_send_large(struct e2b_stream *stream, json_t *message, size_t size,
                           void (*refine)(json_t *message))
{
    enqueue(stream, (struct message){.value = message, .size = size, .refine = refine});
    advance(stream);
}

void e2b_stream_send(struct e2b_stream *stream, json_t *message)
{
    e2b_stream_send_large(stream, message, 0, NULL);
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct e2b_stream *stream = context;
    loop_set_timer(stream->timer, stream->keep_alive_ms);
    if (!stream->ended && !e2b_stream_is_behind(stream))
        e2b_stream_send(stream, json_incref(stream->keep_alive));
}

void e2b_stream_keep_alive(struct e2b_stream *stream, json_t *message)
{
    stream->keep_alive = message;
    stream->timer = loop_timer(api_site(stream->call)->events, on_timer, stream);
    loop_set_timer(stream->timer, stream->keep_alive_ms);
}

bool e2b_stream_is_behind(const struct e2b_stream *stream)
{
    return connection_of(stream) && (stream->encoding || http_is_behind(connection_of(stream)));
}

size_t e2b_stream_waiting_bytes(const struct e2b_stream *stream)
{
    return stream->waiting_bytes;
}

void e2b_stream_end(struct e2b_stream *stream, int status, const char *detail)
{
    if (status && !stream->open) {
        api_refuse(stream->call, status, "%s", detail);
        stream_free(stream);
        return;
    }
    e2b_stream_open(stream);
    if (stream->framing == E2B_ENVELOPES)
        enqueue(stream, (struct message){.value = e2b_last_message(status, detail),
                                         .flags = E2B_ENVELOPE_LAST});
    stream->broken = status == E2B_STATUS_GONE && stream->framing == E2B_LINES;
    stream->ended = true;
    if (stream->framing == E2B_ENVELOPES)
        e2b_stream_let_last(stream);
    advance(stream);
}
