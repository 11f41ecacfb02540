/* A run's own TCP ports, on the host's loopback. See loopback_names.h for where they lie.
 *
 * The run chooses neither the real address nor the real port of any socket. It is connected only to
 * a place where we made one of its sockets listen. It can close that socket at any moment, so we
 * keep a second one bound there, beside which nobody else can listen. */
#pragma once

#include "sandbox/broker/loopback_names.h"
#include "sandbox/tree.h"

struct loopback;

/* Tied to the interface, which the run can't undo. So no packet comes from or goes to another
 * machine, even on a host that routes 127/8, as Kubernetes nodes do. Or a negative errno. */
int loopback_socket(int family);

/* The run can't bind `taken_port`, unless that is 0. */
struct loopback *loopback_new(const struct tree *tree, uint16_t taken_port);
/* False for an address that is neither loopback nor a wildcard. */
bool loopback_parse(const union inet_address *address, struct loopback_name *name);

/* `theirs` is the inode of the caller's socket. These two return a socket to put in its place, or a
 * negative errno. */
int loopback_bind(struct loopback *loopback, ino_t theirs, int family, struct loopback_name name);
int loopback_connect(struct loopback *loopback, ino_t theirs, int family,
                     struct loopback_name name);
/* -EDESTADDRREQ for a socket that did not come from loopback_bind(). */
int loopback_listen(struct loopback *loopback, ino_t theirs);
