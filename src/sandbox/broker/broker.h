/* Answers a run's seccomp notifications. It lives in the run's init, in one thread that also runs
 * the watchdog, so it never blocks. It copies pointer arguments and makes the call itself.
 *
 * For SYSCALLS_BROKER, the process must be the run's ancestor, with its user, no capabilities and
 * the host's /proc. Its Landlock domain must allow what the run's does, writing in /proc and
 * /dev/pts, and TCP if there is a proxy. */
#pragma once

#include "base/err.h"
#include "base/strlist.h"
#include "sandbox/tree.h"

#include <stdint.h>

struct broker;

/* Borrowed for the broker's life. */
struct broker_config {
    const struct tree *tree;        /* the run's processes */
    const struct strlist *writable; /* the real paths of what is the run's own */
    uint16_t proxy_port;            /* 127.0.0.1:PORT leads to the proxy; 0 if there is none */
    /* A refusal worth telling the model: "network", and "HOST:PORT" or "@NAME". */
    void (*denied)(void *context, const char *kind, const char *target);
    /* The proxy's end of a new connection. The broker closes `fd` afterwards. */
    void (*connected)(void *context, int fd);
    void *context;
};

/* Takes `listener`, and lasts as long as the process. */
struct broker *broker_new(int listener, const struct broker_config *config);
/* Answers one notification; call it when the listener is readable. */
void broker_answer(struct broker *broker);
/* The memory that the run holds in memfds and shared anonymous mappings, mapped or not. */
uint64_t broker_shared_bytes(struct broker *broker, const struct tree_list *members);
