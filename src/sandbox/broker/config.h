/* What a broker is told of its run. */
#pragma once

#include "base/strlist.h"
#include "sandbox/lift.h"
#include "sandbox/tree.h"

/* Borrowed for the broker's life. */
struct broker_config {
    const struct tree *tree;        /* the run's processes */
    const struct strlist *writable; /* the real paths of what is the run's own */
    const char *private_folder;     /* one of those, which nobody else uses; or NULL */
    pid_t leader;        /* under SYSCALLS_BROKER, the first process, which leads a group; else 0 */
    uint16_t proxy_port; /* 127.0.0.1:PORT leads to the proxy; 0 if there is none */
    int use_fd;          /* under SYSCALLS_USE, where a use is noted; or -1 */
    /* With a proxy: the entries of network.allow, which say what resolves and what is held for it.
     */
    const struct strlist *destinations;
    bool any_covers_loopback;
    int name_server_fd; /* a UDP socket in the run's own network, to take; or -1 */
    /* A refusal worth telling the model: "network" and "HOST:PORT" or "@NAME", or "syscall" and its
     * name. */
    void (*denied)(void *context, const char *kind, const char *target);
    /* The proxy's end of a new connection. A direct one has a `destination`, and a pipe for the
     * proxy's verdict. The broker closes both afterwards. */
    void (*connected)(void *context, int fd, const char *destination, int verdict_fd);
    /* A name that the policy does not spell out has been given a stand-in. */
    void (*named)(void *context, const char *name);
    const char *overlay; /* its path, or NULL */
    struct lift_order lift;
    void *context;
};
