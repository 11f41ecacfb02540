/* A run's own abstract Unix sockets.
 *
 * The kernel's abstract names are the whole host's, so we neither bind nor connect to any. Behind
 * each name in our table is a socket file that we unlink before it listens. Our descriptor of it is
 * then the way in, and nobody can take its place. */
#pragma once

#include "sandbox/broker/call.h"
#include "sandbox/broker/requests.h"

#include <sys/types.h>

struct abstract_sockets *abstract_sockets_new(void);

/* `theirs` is the inode of the caller's socket. Returns a socket to put in its place, or a negative
 * errno. An empty name gets an unused one. */
int abstract_bind(struct call *call, ino_t theirs, struct unix_name name);
/* Does nothing for a socket that did not come from abstract_bind(). */
void abstract_listen(struct abstract_sockets *sockets, ino_t theirs);
/* The file to connect to, borrowed. -ENOENT if the run has no such name, and -ECONNREFUSED if it
 * does not listen yet. A static program sees the file's name, so that serves too. */
int abstract_find(const struct abstract_sockets *sockets, const struct unix_name *name);

/* Answers BROKER_NAME_SOCKET. */
long broker_name_socket(struct call *call);
