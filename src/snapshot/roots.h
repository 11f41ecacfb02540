/* The folders of a box that are its own, and so go into a snapshot. */
#pragma once

#include "pool/box.h"
#include "pool/setup.h"
#include "run/workspace.h"

enum root_id {
    ROOT_WORKSPACE,
    ROOT_TEMP,
    ROOT_HOME,
    ROOT_SHARED_MEMORY,
    ROOT_PACKAGES,
    ROOT_COUNT
};

#define ROOT_PACKAGES_IN_HOME ".packages"

/* As snapshots have them. */
extern const char *const root_names[ROOT_COUNT];

/* A plain value, which borrows from its box. */
struct roots {
    /* One whose `fd` is negative is the host's, or is part of another. Each has its `path`. */
    struct workspace each[ROOT_COUNT];
    struct changeset *changeset; /* if the workspace is under review */
    bool packages_in_home;       /* under that name, which need not be there yet */
};

/* On the loop. Close them after a failure too. */
int roots_open(const struct pool_setup *setup, const struct box *box, struct roots *out,
               struct err *err);
void roots_close(struct roots *roots);
/* One of SNAPSHOT_OWN and the like. */
const char *roots_workspace_kind(const struct roots *roots);
