/* Tells of the changes in a folder of a session, as they happen. Paths and errors are as in
 * session/files.h. It neither keeps the session from being idle, nor outlasts it. */
#pragma once

#include "session/session.h"

#define WATCH_FOLDERS_MAX 4096

struct watch;

enum watch_change { WATCH_CREATE, WATCH_WRITE, WATCH_REMOVE, WATCH_RENAME, WATCH_CHMOD };

/* None is called from within a function of this header. */
struct watch_hooks {
    /* Nothing that happens from now on is missed. */
    void (*started)(void *context);
    /* `name` is relative to the folder. WATCH_RENAME has the old one, and WATCH_CREATE follows with
     * the new. */
    void (*changed)(void *context, enum watch_change change, const char *name);
    /* Always the last; the watch is gone after it. `why` is NULL after watch_stop(). */
    void (*ended)(void *context, const struct err *why);
    void *context;
};

int watch_start(struct session *session, const char *path, bool recursive, struct watch_hooks hooks,
                struct watch **out, struct err *err);
/* Only `ended` is still to come. */
void watch_stop(struct watch *watch);
/* Leaves changes to wait in the kernel, for a reader that is behind. If more come than that keeps,
 * the watch ends. */
void watch_pause(struct watch *watch, bool paused);
