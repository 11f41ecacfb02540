/* Sockets that listen for the server. */
#pragma once

#include "http/address.h"
#include "http/connection.h"

/* unix:PATH or HOST:PORT. A name stands for its first address. Looking it up blocks, so this is for
 * the time before the loop runs. */
int address_parse(const char *text, union address *address, struct err *err);

struct listener;

/* Gives another socket in the place of each TCP connection's. A zeroed one does nothing. */
struct listener_wrapper {
    bool (*has_room)(void *context);    /* otherwise connections wait in the kernel */
    int (*wrap)(void *context, int fd); /* borrows `fd`; returns a socket, or a negative errno */
    void *context;
};

struct listener_options {
    mode_t mode;     /* of a Unix socket */
    bool owner_only; /* turn away every other user, whatever the mode is by then */
    pid_t only_pid;  /* with that, every other process too; or 0 */
    struct listener_wrapper wrapper;
};

/* Hands connections to `http`. A Unix socket that a dead server left is replaced. */
int listener_open(struct event_base *events, const union address *address,
                  const struct listener_options *options, struct http *http, struct listener **out,
                  struct err *err);
/* Removes its Unix socket, if that is still ours. */
void listener_close(struct listener *listener);
/* With the port that the kernel chose. */
const union address *listener_address(const struct listener *listener);
