/* The JSON body of a request, checked and turned into what the engine takes. No I/O. */
#pragma once

#include "engine/engine.h"
#include "service/policies.h"

#define BODY_DEPTH_MAX 32
#define BODY_VALUES_MAX 100000

/* Which fields a body may have: one route, and perhaps BODY_PRIVATE. */
enum body_use {
    BODY_RUN = 1 << 0,
    BODY_EXEC = 1 << 1,
    BODY_VALIDATE = 1 << 2,
    BODY_CANCEL = 1 << 3,
    BODY_OPEN = 1 << 4,
    BODY_STEP_RUN = 1 << 5,
    BODY_STEP_EXEC = 1 << 6,
    BODY_CHECKPOINT = 1 << 7,
    BODY_ROLLBACK = 1 << 8,
    BODY_PRIVATE = 1 << 9,
};

/* Borrows from the JSON. */
struct body {
    struct request request; /* without its policy, tenant and session */
    struct stated_policy policy;
    const char *cancel_key;
    const char *mark;
    bool stream;
    bool audit_record;
    struct strlist inherited; /* the caller's environment, for env_pass */
    struct strlist decoded;   /* owns what came as base64 */
};

/* Parses within the bounds above, which are checked first: a parsed value takes up to a hundred
 * times the room of its text. Empty text is an empty object. -EINVAL or -E2BIG. */
int body_parse_json(struct bytes text, json_t **out, struct err *err);
/* A field that is null counts as absent. Call body_free() after a failure too. */
int body_read(json_t *json, unsigned use, struct body *out, struct err *err);
void body_free(struct body *body);
