/* Judges the head of one request to a host that has a secret or a rule, and writes it afresh for
 * the server, with each placeholder's value. No I/O. */
#pragma once

#include "egress/scrub.h"
#include "egress/settings.h"
#include "egress/verdict.h"

/* What holds for a whole connection. */
struct request_terms {
    const struct settings *settings;
    struct target target;
    bool is_direct;  /* no tunnel: one request, with a whole URL */
    bool is_private; /* nobody on the way can read it, so it may carry a secret */
};

struct request_outcome {
    struct bytes path; /* as it was sent, without the query */
    uint64_t secrets;  /* a bit for each whose value is in the head */
    bool websocket;
    bool has_body;
    bool is_last;
};

/* Is the start of its body worth waiting for? Without that, the connection can't be kept. */
bool request_filter_wants_body(const struct http_request *request);
/* Adds the new head to `out`, which is of no use after a refusal. Teaches `scrub` the credentials.
 * `body` is what has come behind the head so far. */
enum verdict request_filter_pass(const struct request_terms *terms,
                                 const struct http_request *request, struct bytes body,
                                 struct scrub *scrub, struct buf *out,
                                 struct request_outcome *outcome);
