/* What indexes_find() is asked, and what it finds. */
#pragma once

#include "egress/secrets.h"
#include "planner/path_watch.h"

struct indexes {
    struct strlist hosts;       /* HOST:PORT */
    struct strlist variables;   /* with placeholders for credentials, as everything but `secrets` */
    struct strlist files;       /* NAME=CONTENT, for the run's own folder */
    struct strlist authorities; /* VARIABLE=PATH, of files that the run must be able to read */
    struct strlist secret_files; /* the caller's files in which a credential was found */
    struct secrets secrets;
};

struct indexes_order {
    const struct policy *policy;
    const struct strlist *changeable; /* a file that depends on these is ignored */
    struct path_watch *watch;         /* gets each file that was looked for */
    struct strlist *warnings;
};
