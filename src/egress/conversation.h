/* The HTTP/1.1 on one connection to a host that has a secret or a rule, as plain text. It does no
 * input or output, so that the fuzzer can drive all of it.
 *
 * Requests pass one at a time. Each is judged, and both its head and its framing are written
 * afresh, so that the server can't find a request where we found none. */
#pragma once

#include "egress/reply_filter.h"
#include "egress/request_filter.h"

/* The most that one call takes. */
#define CONVERSATION_INPUT_MAX (128 * KIB)

enum request_phase {
    REQUEST_HEAD,
    REQUEST_BODY,
    REQUEST_SENT, /* the next waits for the reply */
    REQUEST_OPAQUE,
    REQUEST_NONE, /* the conversation is over */
};

struct conversation {
    struct request_terms terms;
    enum request_phase phase;
    struct http_body body;
    bool chunked;
    struct reply_filter reply;
    struct scrub scrub;
    unsigned renewals; /* of the settings, when `scrub` last learned from them */
    struct buf from_client, from_server;
    struct buf to_client, to_server;

    /* For the caller to read. */
    uint64_t secrets;                 /* in `to_server`; the caller records them, and clears this */
    bool is_cut_short;                /* the client's last reply is not whole */
    char detail[VERDICT_DETAIL_SIZE]; /* of its verdict, for verdict_explain() */
};

void conversation_init(struct conversation *talk, const struct request_terms *terms);
void conversation_free(struct conversation *talk);

/* After any verdict but VERDICT_ALLOWED, only conversation_refuse() may follow. */
enum verdict conversation_from_client(struct conversation *talk, struct bytes data);
enum verdict conversation_from_server(struct conversation *talk, struct bytes data);
enum verdict conversation_server_closed(struct conversation *talk);
/* Ends it, and tells the client why if it can still hear. */
void conversation_refuse(struct conversation *talk, enum verdict verdict);

/* False while what the client sends would only pile up. */
bool conversation_wants_client(const struct conversation *talk);
/* Is no reply on its way? */
bool conversation_is_idle(const struct conversation *talk);
