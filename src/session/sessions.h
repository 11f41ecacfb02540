/* The way into this folder: all of an engine's sessions, and why the latest to end did so. */
#pragma once

#include "pool/pools.h"
#include "session/life.h"

struct sessions;

struct sessions *sessions_new(struct event_base *events, struct workers *workers,
                              struct pools *pools, struct runs *runs);
/* Once sessions_are_gone(). */
void sessions_free(struct sessions *sessions);

/* engine/engine.h describes these. */
int sessions_open(struct sessions *sessions, const struct session_options *options,
                  struct session_reply reply, struct err *err);
struct session *sessions_find(const struct sessions *sessions, const char *tenant, const char *id,
                              struct err *err);
json_t *sessions_list(const struct sessions *sessions, const char *tenant);
void sessions_end_tenant(struct sessions *sessions, const char *tenant);

/* Those that are being opened too. */
void sessions_end_all(struct sessions *sessions);
unsigned sessions_count_open(const struct sessions *sessions);
bool sessions_are_gone(const struct sessions *sessions);
