/* How the relays give up a connection whose requests must be read. Only the program for TLS has an
 * inspector: tls/inspection.c. */
#pragma once

#include "egress/settings.h"
#include "egress/tally.h"

#include <event2/event.h>

/* A connection that has been admitted, counted and dialled. */
struct handover {
    int client, server; /* the inspector's to close */
    struct target target;
    bool is_tunnel;
    bool is_private;                     /* its address is in network.allow_private */
    struct bytes from_client, to_client; /* what has been read, and what is yet to be written */
    struct tally *tally;
    struct tally_row *row;
    /* To be called when it is over, and never from within take(). */
    void (*done)(void *context);
    void *context;
};

struct inspector;

struct inspector_kind {
    /* Before confinement. It borrows `settings`, and lasts as long as the process. */
    int (*make)(struct event_base *events, const struct settings *settings, struct inspector **out,
                struct err *err);
    void (*take)(struct inspector *inspector, const struct handover *handover);
};
