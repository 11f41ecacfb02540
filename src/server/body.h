/* The JSON body of a request, checked and turned into what the engine takes. No I/O. */
#pragma once

#include "engine/engine.h"
#include "server/long_strings.h"
#include "service/policies.h"

/* For a private server: JSON, a NUL, and the bytes of `stdin` and of each of `files`, in the order
 * in which the JSON gives their lengths in place of their contents. */
#define BODY_ATTACHED_TYPE "application/vnd.fumehood.attached"

/* Which fields a body may have: one route, and perhaps BODY_PRIVATE and BODY_ATTACHED. */
enum body_use {
    BODY_RUN = 1 << 0,
    BODY_EXEC = 1 << 1,
    BODY_VALIDATE = 1 << 2,
    BODY_CANCEL = 1 << 3,
    BODY_OPEN = 1 << 4,
    BODY_COMMAND = 1 << 5, /* of a lasting shell */
    BODY_START = 1 << 6,   /* this and the next five are a process's */
    BODY_READ = 1 << 7,
    BODY_WAIT = 1 << 8,
    BODY_WRITE = 1 << 9,
    BODY_SIGNAL = 1 << 10,
    BODY_RESIZE = 1 << 11,
    BODY_STEP_RUN = 1 << 12,
    BODY_STEP_EXEC = 1 << 13,
    BODY_CHECKPOINT = 1 << 14,
    BODY_ROLLBACK = 1 << 15,
    BODY_PRIVATE = 1 << 16,
    BODY_ATTACHED = 1 << 17,
    BODY_CHANGES = 1 << 18,
    BODY_ANY_JSON = 1 << 19, /* only `json` is set, and is NULL for what is not JSON */
    BODY_FORK = 1 << 20,
    BODY_LOOK = 1 << 21, /* at what is kept: only a private server's policy, which says where */
};

/* Borrows from the text. */
struct body {
    struct request request; /* without its policy, tenant and session */
    struct stated_policy policy;
    const char *cancel_key;
    const char *mark;
    json_t *paths; /* of changes; NULL for all */
    bool ignored;
    const char *snapshot;
    uint64_t count; /* of forks */
    bool reseed;
    struct pty_size terminal; /* zero without `tty` */
    bool stream;
    bool audit_record;
    struct strlist inherited;         /* the caller's environment, for env_pass */
    struct process_question question; /* without its verb and input */
    int signal;
    json_t *json;

    struct strlist executable;
    struct strlist decoded; /* owns paths, and what came as short base64 */
    struct long_strings long_strings;
    struct bytes attached; /* what is left of it */
};

/* Decodes the text in place, but for BODY_ANY_JSON. Empty text is an empty object, and a field that
 * is null counts as absent. Call body_free() after a failure too. Any thread may call either. */
int body_read(struct buf *text, unsigned use, struct body *out, struct err *err);
void body_free(struct body *body);
/* False unless `object` has `columns` and `rows` that a terminal can have. */
bool body_read_size(const json_t *object, struct pty_size *out);
