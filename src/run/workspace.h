/* A folder of a sandbox, as the host reaches into it. Code in there controls every name, so nothing
 * here follows a link, opens anything but a regular file, or reads without a bound. Any thread may
 * call. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strlist.h"
#include "pool/origin.h"
#include "sandbox/plan.h"

/* All borrowed. */
struct workspace {
    int fd;
    const struct plan_settings *settings;
    const char *path;              /* as the sandbox has it; needed only with `guarded` */
    const struct strlist *guarded; /* absolute paths that nothing may replace, or NULL */
    bool own_disk;                 /* its file system is the sandbox's, as large as limits.disk */
    bool fresh;                    /* nothing has been put in it yet */
    struct origin origin;
    const struct strlist *hidden; /* absolute paths that are not to be read or listed, or NULL */
};

/* The clock that file systems stamp files by. */
struct timespec workspace_now(void);
/* Starts or stops using the run's ids for files, in this thread. One that root made would not be
 * the run's, and in its namespace would have no owner at all. */
int workspace_act_as_run(const struct plan_settings *settings, bool acting);
/* The same, and where the run is root without capabilities, so is this thread. */
int workspace_act_as_bare_run(const struct plan_settings *settings, bool acting);
/* Opens a file or a folder in `parent` as the run, who may give itself the right to for that
 * moment. A folder keeps all its owner's rights: give it its mode back. */
int workspace_open_as_owner(const struct workspace *workspace, int parent, const char *name,
                            int flags);
/* Opens a box's home or /tmp, by the path that it has inside. `scratch_fd` may be -1. */
int workspace_open_private(int scratch_fd, const char *path);
/* Opens the folder that holds `path`, with O_PATH. With `made`, makes the folders that are missing,
 * and adds their paths to it. The caller acts as the run. */
int workspace_open_parent(const struct workspace *workspace, const char *path,
                          struct strlist *made);
/* Opens a regular file as the run's user. With O_CREAT, makes the folders above it. */
int workspace_open(const struct workspace *workspace, const char *path, int flags);
/* Is there a regular file with exactly this content? */
bool workspace_holds(const struct workspace *workspace, const char *path, struct bytes content);
/* Is it guarded, or within what is? */
bool workspace_guards(const struct workspace *workspace, const char *path);
/* Is it hidden, or within what is? The mounts that hide it go with the sandbox, before we are done.
 */
bool workspace_hides(const struct workspace *workspace, const char *path);
/* As workspace_guards(), or does it hold what is? Then its name must not go to anything else. */
bool workspace_pins(const struct workspace *workspace, const char *path);
/* Says what a failure with that file means, and whose fault it is. ERR_TOO_LARGE is limits.disk. */
int workspace_explain(const struct workspace *workspace, int code, const char *path,
                      struct err *err);
