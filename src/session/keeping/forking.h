/* Makes new sessions from one, all of them or none. */
#pragma once

#include "io/workers.h"
#include "session/session.h"

struct sessions;

#define FORKS_MAX 256

struct forking_order {
    struct session *parent;
    uint64_t count;
    bool reseed;
    /* Borrowed for the call. The forks have the parent's options, but for these. */
    const char *id_prefix;
    uint64_t max_sessions;
    json_t *metadata; /* NULL for the parent's */
};

/* Answers {sessions}, each as restoring_start() has it. */
int forking_start(struct sessions *sessions, struct workers *workers,
                  const struct forking_order *order, struct session_reply reply, struct err *err);
