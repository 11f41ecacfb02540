/* How a session, and its parts, answer what takes time. */
#pragma once

#include "base/err.h"

#include <jansson.h>

/* To a session's caller. If the call returned 0, `done` is called exactly once, never from within
 * the call, and even if the session ends first. `err` is NULL on success; `answer` is borrowed. */
struct session_reply {
    void (*done)(void *context, json_t *answer, const struct err *err);
    void *context;
    const char
        *trace_id; /* the caller's, for the audit record; may be NULL. Borrowed until `done` */
};

/* Why a part could not do what was asked. */
struct setback {
    struct err err;
    const char *limit; /* the one that was in the way, or NULL */
};

/* From one part to another. It is called exactly once, perhaps within the call, and even if the box
 * ends first. `setback` is NULL on success. */
struct part_reply {
    void (*done)(void *context, const struct setback *setback);
    void *context;
};

/* Clears it first, since the receiver may ask again. */
static inline void part_answer(struct part_reply *reply, const struct setback *setback)
{
    struct part_reply taken = *reply;
    *reply = (struct part_reply){0};
    if (taken.done)
        taken.done(taken.context, setback);
}
