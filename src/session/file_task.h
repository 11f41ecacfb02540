/* One piece of work on a session's files: inside its gate, recorded if it changes any, and done on
 * a worker as the run's user. */
#pragma once

#include "session/paths.h"

struct session;

struct file_task {
    /* Returns 0 or fails. `other` is NULL without `other_path`. It may leave `answer` NULL. */
    int (*work)(const struct place *place, const struct place *other, const void *details,
                json_t **answer, struct err *err);
    const char *path;
    const char *other_path;
    const char *action;  /* of audit/facts.h; NULL if it only reads */
    const void *details; /* borrowed until the reply */
};

int file_task_start(struct session *session, struct file_task task, struct session_reply reply,
                    struct err *err);
