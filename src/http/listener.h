/* Addresses, and sockets that listen on them. */
#pragma once

#include "base/err.h"
#include "http/connection.h"

#include <netinet/in.h>
#include <sys/un.h>

union address {
    struct sockaddr any;
    struct sockaddr_in in;
    struct sockaddr_in6 in6;
    struct sockaddr_un un;
};

/* unix:PATH, or HOST:PORT where HOST is numeric or "localhost": a static binary can't look names
 * up. */
int address_parse(const char *text, union address *address, struct err *err);
socklen_t address_len(const union address *address);
/* The caller frees it. */
char *address_text(const union address *address);
/* Where the port is kept, in network order. Not for a Unix address. */
in_port_t *address_port(union address *address);

struct listener;

struct listener_options {
    mode_t mode;     /* of a Unix socket */
    bool owner_only; /* turn away every other user, whatever the mode is by then */
    pid_t only_pid;  /* with that, every other process too; or 0 */
};

/* Hands connections to `http`. A Unix socket that a dead server left is replaced. */
int listener_open(struct event_base *events, const union address *address,
                  const struct listener_options *options, struct http *http, struct listener **out,
                  struct err *err);
/* Removes its Unix socket, if that is still ours. */
void listener_close(struct listener *listener);
/* With the port that the kernel chose. */
const union address *listener_address(const struct listener *listener);
