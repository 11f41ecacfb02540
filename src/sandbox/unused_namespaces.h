/* Making and removing a network and an IPC namespace costs a fifth of a run, and most runs use
 * neither. All that either can hold comes through a socket or an IPC object. So the builder lends a
 * pair to one box at a time, and takes it back only if that box never asked for such a thing.
 *
 * The box's filter holds each such call until its init has noted the use. The namespaces belong to
 * the zone's user namespace, in which no process of a box has a capability. */
#pragma once

#include "base/err.h"
#include "sandbox/plan.h"

#include <sched.h>

#define UNUSED_NAMESPACES (CLONE_NEWNET | CLONE_NEWIPC)

struct unused_namespaces;

/* Is it a box that may borrow them, and whose filter must therefore tell of their use? */
bool unused_namespaces_suit(const struct plan_settings *settings);

/* For the builder. It lasts as long as the process. */
struct unused_namespaces *unused_namespaces_new(void);
/* Moves the caller into a pair, for its next child to be born in. `*use_fd` is for that child, and
 * stays ours; it is -1 if too many pairs are lent, and the child must make its own. */
int unused_namespaces_enter(struct unused_namespaces *stock, int proc_fd, int *use_fd,
                            struct err *err);
/* Names that child, which must be pid 1 of all that will use the pair. */
void unused_namespaces_lend(struct unused_namespaces *stock, int use_fd, pid_t init);
/* Call it for each child that has been reaped. */
void unused_namespaces_take_back(struct unused_namespaces *stock, pid_t init);

/* For the init: does this call use them? If so, it may go on only after the use is noted. */
bool unused_namespaces_used_by(int call);
int unused_namespaces_note_use(int use_fd);

/* Brings up the loopback interface of the caller's network namespace. */
int namespace_start_loopback(struct err *err);
