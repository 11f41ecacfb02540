/* Files into a sandbox and out of it. Code in there controls every name, so nothing here follows a
 * link, opens anything but a regular file, or reads without a bound. */
#pragma once

#include "base/codec.h"
#include "base/err.h"
#include "base/strlist.h"
#include "sandbox/plan.h"

#define WORKSPACE_CHANGES_MAX 10000

struct workspace {
    int fd; /* borrowed */
    const struct plan_settings *settings;
    struct timespec began; /* changes count from here */
    struct buf known;      /* files as recent as that, which are not the run's doing */
};

/* The clock that file systems stamp files by. */
struct timespec workspace_now(void);
/* Starts counting changes. Unless it is `empty`, this looks at a bounded number of its files. */
struct workspace workspace_begin(int fd, const struct plan_settings *settings, bool empty);
void workspace_free(struct workspace *workspace);

/* Starts or stops using the run's ids for files. One that root made would not be the run's, and in
 * its namespace would have no owner at all. */
int workspace_act_as_run(const struct plan_settings *settings, bool acting);
/* Opens a box's home or /tmp, by the path that it has inside. `scratch_fd` may be -1. */
int workspace_open_private(int scratch_fd, const char *path);
/* Opens a regular file as the run's user. With O_CREAT, makes the folders above it. */
int workspace_open(const struct workspace *workspace, const char *path, int flags, struct err *err);
/* Creates or replaces a file, which then does not count as changed. */
int workspace_write(struct workspace *workspace, const char *path, struct bytes content,
                    struct err *err);
/* Is there a regular file with exactly this content? */
bool workspace_holds(const struct workspace *workspace, const char *path, struct bytes content);

/* Removes the file, if it has exactly this content. */
void workspace_remove_written(const struct workspace *workspace, const char *path,
                              struct bytes content);

struct changes {
    json_t *files;      /* [{path, size}], sorted; the caller owns it */
    uint64_t new_bytes; /* on disk, in files that did not exist before */
    bool incomplete;    /* too many to look at or list, or too large to return */
};

/* With `contents`, each file also has content_base64. */
struct changes workspace_changes(const struct workspace *workspace, bool contents);
