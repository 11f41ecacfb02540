/* The way into this folder: all of an engine's sessions, and why the latest to end did so. */
#pragma once

#include "pool/pools.h"
#include "session/life.h"

struct sessions;

/* Both are told of one session, and start no more than a chore. */
struct sessions_hooks {
    void (*idle)(void *context, struct session *session); /* as in a session_start */
    void (*gone)(void *context, const struct session_options *options, enum session_end how);
    void *context;
};

struct sessions *sessions_new(struct event_base *events, struct workers *workers,
                              struct pools *pools, struct runs *runs, struct sessions_hooks hooks);
/* Once sessions_are_gone(). */
void sessions_free(struct sessions *sessions);

/* engine/engine.h describes these. */
int sessions_open(struct sessions *sessions, const struct session_options *options,
                  struct session_reply reply, struct err *err);
struct session *sessions_find(const struct sessions *sessions, const char *tenant, const char *id,
                              struct err *err);
void sessions_end_tenant(struct sessions *sessions, const char *tenant);

/* ERR_QUOTA unless the tenant may have that many more. */
int sessions_check_room(const struct sessions *sessions, const struct session_options *options,
                        uint64_t more, struct err *err);
/* The open ones, the oldest first. `visit` must not open or free any. */
void sessions_each(const struct sessions *sessions,
                   void (*visit)(void *context, struct session *session), void *context);

/* Those that are being opened too, and no more will be. */
void sessions_end_all(struct sessions *sessions);
unsigned sessions_count_open(const struct sessions *sessions);
bool sessions_are_gone(const struct sessions *sessions);
