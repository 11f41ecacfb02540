/* The loop that an interpreter runs to serve as a template. It is linked into the guest module. */
#pragma once

#include "base/err.h"
#include "sandbox/fixed_fds.h"

/* The interpreter's own duties around fork(). */
struct fork_hooks {
    void (*before)(void);
    void (*in_parent)(void);
    void (*in_child)(void); /* called once the child is confined */
};

/* Returns 1 in each fork, fully confined, in its workspace, with its own standard streams and
 * CHANNEL_FD and no other descriptor. Returns 0 in the template once it is retired and its forks
 * are gone. The caller must have one thread. */
int template_serve(const struct fork_hooks *hooks, struct err *err);
