#include "tls/inspection.h"

#include "egress/conversation.h"
#include "egress/tls.h"
#include "io/loop.h"
#include "tls/stand_in.h"
#include "tls/stream.h"
#include "tls/verify.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Then the other connections have their turn. */
    STEPS_MAX = 16,
    /* For a client to read our last words. Closing with its data unread would reset them away. */
    LINGER_MS = 5000,
    HANDSHAKE_MS = 30000,
};

struct inspector {
    struct event_base *events;
    const struct settings *settings;
    struct frame trust;
    /* Made at the first need, so that a run that only has other hosts to call waits for neither. */
    struct stand_in *stand_in;
    SSL_CTX *outward;
    char room[CONVERSATION_INPUT_MAX];
};

enum phase {
    PHASE_SNIFFING,
    PHASE_SHAKING,
    PHASE_DOOMED, /* the server has failed, and the client is to hear so once it has asked */
    PHASE_TALKING,
    PHASE_CLOSING,
    PHASE_OVER,
};

struct side {
    struct stream stream;
    struct event *readable, *writable;
    bool listening;
};

struct inspection {
    struct inspector *inspector;
    struct handover handover;
    enum phase phase;
    enum verdict doom;
    struct side client, server;
    struct conversation talk;
    bool has_sent;
    struct event *again, *deadline;
};

static void close_side(struct side *side)
{
    loop_drop(&side->readable);
    loop_drop(&side->writable);
    stream_close(&side->stream);
}

static void inspection_free(struct inspection *inspection)
{
    close_side(&inspection->client);
    close_side(&inspection->server);
    conversation_free(&inspection->talk);
    loop_drop(&inspection->again);
    loop_drop(&inspection->deadline);
    inspection->handover.done(inspection->handover.context);
    free(inspection);
}

static void record(struct inspection *inspection, enum verdict verdict)
{
    const struct handover *handover = &inspection->handover;
    if (!inspection->has_sent)
        tally_retract(handover->tally, handover->row);
    bool counted = verdict == VERDICT_DESTINATIONS; /* by the note that found no room */
    struct tally_row *row =
        counted ? NULL : tally_note(handover->tally, &handover->target, verdict);
    if (row)
        memcpy(row->detail, inspection->talk.detail, sizeof row->detail);
    close_side(&inspection->server);
}

static void answer(struct inspection *inspection, enum verdict verdict)
{
    conversation_refuse(&inspection->talk, verdict);
    stream_write(&inspection->client.stream, &inspection->talk.to_client);
    inspection->phase = PHASE_CLOSING;
}

static bool start_tls(struct inspection *inspection)
{
    struct inspector *inspector = inspection->inspector;
    const struct target *target = &inspection->handover.target;
    if (!inspector->outward)
        inspector->outward = verify_context_new(frame_get(&inspector->trust, "roots"));
    SSL *outward =
        inspector->outward ? verify_connection_new(inspector->outward, target->host) : NULL;
    if (!outward)
        return false;
    /* First, so that the server works on its answer while we make a certificate. */
    stream_start_tls(&inspection->server.stream, outward);
    stream_shake(&inspection->server.stream);
    stream_flush(&inspection->server.stream);
    if (!inspector->stand_in)
        inspector->stand_in = stand_in_new(frame_get(&inspector->trust, "key"),
                                           frame_get(&inspector->trust, "certificate"));
    SSL *inward = inspector->stand_in ? stand_in_accept(inspector->stand_in, target) : NULL;
    if (inward)
        stream_start_tls(&inspection->client.stream, inward);
    return inward;
}

/* Each phase's step returns whether it got anywhere. */
static bool sniff(struct inspection *inspection)
{
    int first = stream_peek(&inspection->client.stream);
    inspection->client.listening = first < 0;
    if (first < 0 && inspection->client.stream.end == STREAM_OPEN)
        return false;
    if (first < 0) {
        inspection->phase = PHASE_OVER;
    } else if (first != TLS_HANDSHAKE_RECORD) {
        inspection->phase = PHASE_TALKING;
    } else if (start_tls(inspection)) {
        inspection->phase = PHASE_SHAKING;
        loop_set_timer(inspection->deadline, HANDSHAKE_MS);
    } else {
        record(inspection, VERDICT_PROXY_FAILED);
        inspection->phase = PHASE_OVER;
    }
    return true;
}

static enum verdict why_client_failed(const struct stream *client)
{
    if (stand_in_was_misnamed(client->ssl))
        return VERDICT_WRONG_NAME;
    switch (client->reason) {
    case 0: /* it has just left */
        return VERDICT_ALLOWED;
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC: /* such an alert, sent in the clear */
        return VERDICT_DISTRUSTED;
    default:
        return VERDICT_UNREADABLE;
    }
}

static bool shake(struct inspection *inspection)
{
    struct stream *client = &inspection->client.stream, *server = &inspection->server.stream;
    inspection->client.listening = !stream_shake(client);
    if (client->end != STREAM_OPEN) {
        enum verdict verdict = why_client_failed(client);
        if (verdict != VERDICT_ALLOWED)
            record(inspection, verdict);
        close_side(&inspection->server);
        evtimer_del(inspection->deadline);
        inspection->phase = PHASE_CLOSING;
        return true;
    }
    inspection->server.listening = !stream_shake(server);
    if (inspection->client.listening || inspection->server.listening)
        return false;
    evtimer_del(inspection->deadline);
    if (server->end != STREAM_OPEN) {
        long fault = SSL_get_verify_result(server->ssl);
        snprintf(inspection->talk.detail, sizeof inspection->talk.detail, "%s",
                 X509_verify_cert_error_string(fault));
        record(inspection,
               inspection->doom = fault == X509_V_OK ? VERDICT_NO_TLS : VERDICT_CERTIFICATE);
        inspection->phase = PHASE_DOOMED;
        return true;
    }
    inspection->talk.terms.is_private = true;
    inspection->phase = PHASE_TALKING;
    return true;
}

static bool await_question(struct inspection *inspection)
{
    struct stream *client = &inspection->client.stream;
    inspection->client.listening = true;
    if (!stream_read(client, inspection->inspector->room, CONVERSATION_INPUT_MAX) &&
        client->end == STREAM_OPEN)
        return false;
    answer(inspection, inspection->doom);
    return true;
}

static enum verdict charge(struct inspection *inspection, bool sent, size_t len)
{
    const struct handover *handover = &inspection->handover;
    return tally_charge(handover->tally, handover->row, sent, len,
                        inspection->inspector->settings->max_bytes);
}

/* The record comes before the deed. */
static enum verdict deliver(struct inspection *inspection)
{
    struct conversation *talk = &inspection->talk;
    enum verdict verdict = charge(inspection, true, talk->to_server.len);
    if (verdict == VERDICT_ALLOWED && talk->secrets)
        verdict = tally_note_secrets(inspection->handover.tally, inspection->handover.row,
                                     &inspection->inspector->settings->secrets, talk->secrets);
    if (verdict != VERDICT_ALLOWED)
        return verdict;
    talk->secrets = 0;
    inspection->has_sent |= talk->to_server.len > 0;
    stream_write(&inspection->server.stream, &talk->to_server);
    stream_write(&inspection->client.stream, &talk->to_client);
    return VERDICT_ALLOWED;
}

/* A side is read only while nothing waits to be written to the other. */
static enum verdict hear_client(struct inspection *inspection, bool *moved)
{
    struct side *client = &inspection->client;
    char *room = inspection->inspector->room;
    client->listening =
        stream_flush(&inspection->server.stream) && conversation_wants_client(&inspection->talk);
    size_t len = client->listening ? stream_read(&client->stream, room, CONVERSATION_INPUT_MAX) : 0;
    if (!len)
        return VERDICT_ALLOWED;
    *moved = true;
    enum verdict verdict = conversation_from_client(&inspection->talk, (struct bytes){room, len});
    return verdict == VERDICT_ALLOWED ? deliver(inspection) : verdict;
}

static enum verdict hear_server(struct inspection *inspection, bool *moved)
{
    struct side *server = &inspection->server;
    struct conversation *talk = &inspection->talk;
    char *room = inspection->inspector->room;
    server->listening = stream_flush(&inspection->client.stream) && talk->phase != REQUEST_NONE;
    size_t len = server->listening ? stream_read(&server->stream, room, CONVERSATION_INPUT_MAX) : 0;
    if (!len && server->stream.end == STREAM_OPEN)
        return VERDICT_ALLOWED;
    *moved = true;
    enum verdict verdict = charge(inspection, false, len);
    if (verdict == VERDICT_ALLOWED && len)
        verdict = conversation_from_server(talk, (struct bytes){room, len});
    if (verdict == VERDICT_ALLOWED && server->stream.end != STREAM_OPEN &&
        talk->phase != REQUEST_NONE) {
        bool was_idle = conversation_is_idle(talk);
        verdict = conversation_server_closed(talk);
        talk->is_cut_short |= !was_idle && server->stream.end != STREAM_CLOSED;
    }
    return verdict == VERDICT_ALLOWED ? deliver(inspection) : verdict;
}

static bool converse(struct inspection *inspection)
{
    struct stream *client = &inspection->client.stream, *server = &inspection->server.stream;
    struct conversation *talk = &inspection->talk;
    bool moved = false;
    enum verdict verdict = hear_client(inspection, &moved);
    if (verdict == VERDICT_ALLOWED)
        verdict = hear_server(inspection, &moved);
    if (verdict != VERDICT_ALLOWED) {
        record(inspection, verdict);
        answer(inspection, verdict);
    } else if (client->shut || client->end == STREAM_FAILED) {
        inspection->phase = PHASE_OVER;
    } else if (talk->phase == REQUEST_NONE ||
               (client->end != STREAM_OPEN && conversation_is_idle(talk))) {
        inspection->phase = PHASE_CLOSING;
    } else if (client->end != STREAM_OPEN && !talk->from_client.len) {
        stream_finish(server, client->end == STREAM_CLOSED);
    }
    return moved || inspection->phase != PHASE_TALKING;
}

/* Without TLS, only a reset keeps a reply that has no stated length from passing for whole. */
static bool must_reset(const struct inspection *inspection)
{
    const struct conversation *talk = &inspection->talk;
    return talk->is_cut_short && talk->reply.phase == REPLY_BODY && !talk->reply.chunked &&
           inspection->server.stream.end != STREAM_CUT;
}

static bool wind_up(struct inspection *inspection)
{
    struct stream *client = &inspection->client.stream, *server = &inspection->server.stream;
    inspection->server.listening = false;
    inspection->client.listening = true;
    stream_discard(client, inspection->inspector->room, CONVERSATION_INPUT_MAX);
    stream_finish(server, true);
    if (!stream_flush(client))
        return false;
    if (must_reset(inspection)) {
        struct linger reset = {.l_onoff = 1};
        setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        inspection->phase = PHASE_OVER;
        return true;
    }
    stream_finish(client, !inspection->talk.is_cut_short);
    if (client->shut && server->shut && client->end != STREAM_OPEN)
        inspection->phase = PHASE_OVER;
    else if (client->shut && server->shut && !evtimer_pending(inspection->deadline, NULL))
        loop_set_timer(inspection->deadline, LINGER_MS);
    return inspection->phase == PHASE_OVER;
}

static void watch(struct event *event, bool wanted)
{
    if (event && (wanted ? event_add(event, NULL) : event_del(event)) < 0)
        _exit(1);
}

static void watch_side(struct side *side)
{
    watch(side->readable, side->listening && side->stream.end == STREAM_OPEN);
    watch(side->writable, side->stream.out.len > 0);
}

static void on_event(int fd, short what, void *context)
{
    static bool (*const steps[])(struct inspection *) = {
        [PHASE_SNIFFING] = sniff,   [PHASE_SHAKING] = shake,   [PHASE_DOOMED] = await_question,
        [PHASE_TALKING] = converse, [PHASE_CLOSING] = wind_up,
    };
    struct inspection *inspection = context;
    struct stream *client = &inspection->client.stream, *server = &inspection->server.stream;
    if (what & EV_READ)
        (fd == client->fd ? client : server)->drained = false;
    bool moved = true;
    for (int i = 0; moved && i < STEPS_MAX && inspection->phase != PHASE_OVER; i++) {
        moved = steps[inspection->phase](inspection);
        /* What has been held up by these may now go on. */
        moved |= client->out.len && stream_flush(client);
        moved |= server->out.len && stream_flush(server);
    }
    if (inspection->phase == PHASE_OVER) {
        inspection_free(inspection);
        return;
    }
    if (moved)
        loop_set_timer(inspection->again, 0);
    watch_side(&inspection->client);
    watch_side(&inspection->server);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct inspection *inspection = context;
    if (inspection->phase == PHASE_SHAKING && inspection->server.listening)
        record(inspection, VERDICT_NO_TLS);
    inspection_free(inspection);
}

static void open_side(struct inspection *inspection, struct side *side, int fd)
{
    struct event_base *events = inspection->inspector->events;
    stream_open(&side->stream, fd);
    side->readable = loop_event(events, fd, EV_READ | EV_PERSIST, on_event, inspection);
    side->writable = loop_event(events, fd, EV_WRITE | EV_PERSIST, on_event, inspection);
}

static void take(struct inspector *inspector, const struct handover *handover)
{
    struct inspection *inspection = mem_alloc(sizeof *inspection);
    *inspection = (struct inspection){inspector, *handover};
    open_side(inspection, &inspection->client, handover->client);
    open_side(inspection, &inspection->server, handover->server);
    struct stream *client = &inspection->client.stream;
    buf_add(&client->early, handover->from_client.data, handover->from_client.len);
    buf_add(&client->out, handover->to_client.data, handover->to_client.len);
    conversation_init(&inspection->talk,
                      &(struct request_terms){inspector->settings, handover->target,
                                              !handover->is_tunnel, handover->is_private});
    inspection->again = loop_timer(inspector->events, on_event, inspection);
    inspection->deadline = loop_timer(inspector->events, on_deadline, inspection);
    loop_set_timer(inspection->again, 0);
}

static int make(struct event_base *events, const struct settings *settings, struct inspector **out,
                struct err *err)
{
    AUTO_FREE struct inspector *inspector = mem_alloc(sizeof *inspector);
    inspector->events = events;
    inspector->settings = settings;
    if (frame_parse(settings->trust, settings->trust.len, &inspector->trust) <= 0)
        return err_set(err, -EBADMSG, "read the authority");
    *out = mem_take(&inspector);
    return 0;
}

const struct inspector_kind inspection_kind = {make, take};
