/* For a caller that takes a background process's output as it comes, whole and untouched. */
#pragma once

#include "io/capture.h"

#include <jansson.h>
#include <sys/types.h>

/* Each may come before the reply to its start. If that is an error, and `launched` has not come,
 * none does. */
struct process_tap {
    /* Its output now waits for processes_pause() to let it flow. `pid` is as the box sees it. */
    void (*launched)(void *context, pid_t pid);
    void (*output)(void *context, enum stream stream, struct bytes data);
    void (*ended)(void *context, json_t *result);
    void *context;
};
