/* Sessions between their two states. The vault says which are paused; this takes the calls on each
 * in turn, so that none meets a session that is half paused or half resumed. */
#pragma once

#include "engine/paused_store.h"

struct paused;

struct paused *paused_new(struct keeping *keeping);
/* Once no call is under way. Accepts NULL. */
void paused_free(struct paused *paused);

/* `request` is borrowed for the call. The reply never comes within it, and is otherwise as for
 * paused_store_start(). */
void paused_start(struct paused *paused, const struct paused_request *request,
                  struct session_reply reply);
/* Is it being paused or resumed? Accepts NULL. */
bool paused_is_changing(const struct paused *paused, const char *tenant, const char *id);

/* For a session that has been idle for its time. One that can't be paused goes on running. */
void paused_take_idle(struct paused *paused, struct session *session);
/* Pauses each running session that this has not tried yet. True once that is all over. */
bool paused_take_all(struct paused *paused);
