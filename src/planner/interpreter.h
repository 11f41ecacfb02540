/* The user's Python: where it lives, by its own account. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "planner/path_watch.h"

#include <pthread.h>

struct interpreter {
    _Atomic unsigned references;
    struct buf key;    /* what was asked for, and what decides a version manager's choice */
    struct buf answer; /* as the probe gave it */
    struct path_watch stamp;

    char *launcher; /* what was started to ask it */
    char *executable;
    char *version;           /* "3.11" */
    struct strlist prefixes; /* sys.prefix first */
    struct strlist sites;    /* where packages are installed */
    struct strlist paths;    /* sys.path, and the projects that are installed as editable */
    struct strlist libraries;
    char *user_site; /* may be NULL */
    bool is_venv;
    bool can_be_template;
    struct bytes bundle; /* our runner, compiled by this interpreter */
};

/* Zeroed at first. Threads may share it. */
struct interpreters {
    pthread_mutex_t lock;
    struct interpreter **items; /* the oldest first */
    size_t count;
};

/* `python` is a path or a name on PATH; NULL is python3, or else python. -ENOENT if there is none,
 * -EINVAL if it is not a Python that we can use, -EPERM if a run that writes `changeable` could
 * have chosen it: each of the kind ERR_INVALID. The first time, this waits for it to start. */
int interpreter_find(struct interpreters *known, const char *python,
                     const struct strlist *changeable, struct interpreter **out, struct err *err);
void interpreter_release(struct interpreter *interpreter);
void interpreters_forget(struct interpreters *known);
