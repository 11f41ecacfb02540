/* A session's interpreter, which holds its variables. src/guest/worker.py is the other side. Each
 * of the calls that answer comes only after the last has answered. */
#pragma once

#include "session/peer.h"

struct worker;

/* Orders the first interpreter, and does not wait for it. Without Python, none may be asked for. */
struct worker *worker_new(struct event_base *events, struct supervisor *supervisor,
                          bool has_python);
/* Those that are ordered from now on start in that folder, which is borrowed. */
void worker_set_folder(struct worker *worker, const char *folder);
/* Accepts NULL. */
void worker_free(struct worker *worker);

/* NULL while there is none. */
struct peer *worker_peer(const struct worker *worker);
/* Sees that there is a usable one, if need be with no variables. */
void worker_ensure(struct worker *worker, struct part_reply reply);
/* Kills it. */
void worker_end(struct worker *worker, struct part_reply reply);
/* The same, but only if it can't be reached any more. */
void worker_end_if_lost(struct worker *worker, struct part_reply reply);
/* After worker_end(): takes over a fork that has come back, with its variables. */
void worker_replace(struct worker *worker, struct peer *fork);
/* Its threads stand still after a fork for a mark or an image, until this or any other frame. */
void worker_release_threads(struct worker *worker);
/* For a session that was to come with variables, and has not. */
void worker_note_loss(struct worker *worker);
bool worker_has_loss(const struct worker *worker);
/* Have variables been lost since this was last asked? */
bool worker_take_loss(struct worker *worker);
