/* The connections through the proxy: admits each, records it, and moves and counts its bytes.
 *
 * A fault that would leave a connection stuck, or mix up the bytes of two, ends the process. The
 * engine then closes the network, and says so. */
#pragma once

#include "egress/dial.h"
#include "egress/inspector.h"
#include "egress/own_ports.h"

/* It lasts as long as the process. */
struct relays;

/* All borrowed. */
struct relays_options {
    struct event_base *events;
    const struct settings *settings;
    const struct dialer *dialer;
    struct tally *tally;
    /* Told whenever the number of open connections has changed. */
    void (*recount)(void *context, unsigned open);
    void *context;
    struct own_ports *own_ports;                 /* or NULL */
    const struct inspector_kind *inspector_kind; /* NULL in the program that has no TLS */
};

/* Before confinement. */
int relays_new(const struct relays_options *options, struct relays **out, struct err *err);
/* Takes `fd`. */
void relays_add(struct relays *relays, int fd);
/* As egress_serve_direct(). */
void relays_add_direct(struct relays *relays, int fd, struct bytes destination, int verdict_fd);
