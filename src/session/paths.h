/* The names by which a caller reaches a session's files, and what it is told when one won't do. */
#pragma once

#include "base/tree_walk.h"
#include "session/parts.h"

#define SESSION_FILE_MAX (100 * MIB)

#define AUTO_PLACE CLEANUP(place_drop) struct place *

/* A path that a caller gave. Only its name outlasts the session. */
struct place {
    struct workspace workspace;
    char *name;      /* plain, or "." */
    bool is_watched; /* the workspace is the session's own, but on the host's disk */
    int own_fd;      /* `workspace` is the session's /tmp, by this descriptor; or -1 */
};

struct workspace paths_workspace(const struct session_parts *parts);
/* Relative to the workspace, which is itself ".". The caller frees it. NULL if it leads outside. */
char *paths_relative(const struct session_parts *parts, const char *path, struct err *err);
/* With user_home, callers name files as its programs do, in /home/user and /tmp. This gives the
 * path that the kernel has for one, which the caller frees. */
char *paths_translate(const struct session_parts *parts, const char *path);
int paths_too_large(const char *path, const char *bound, uint64_t bytes, struct err *err);

int place_find(const struct session_parts *parts, const char *path, struct place **out,
               struct err *err);
/* Frees and clears it, or does nothing. */
void place_drop(struct place **place);
/* As workspace_act_as_run(). Where the run is root without capabilities, so is this thread. */
int place_act_as_run(const struct place *place, bool acting);
/* As workspace_explain(), but 0 for a `code` that is no failure. */
int place_explain(const struct place *place, int code, const char *name, struct err *err);
/* Starts a walk there, and takes its first entry. The caller acts as the run, and drops the walk
 * even after a failure. */
int place_walk(const struct place *place, struct tree_walk **walk, struct tree_entry *top,
               struct err *err);
/* ERR_NOT_FOUND if a program could not start in that folder, which may be NULL. */
int paths_check_cwd(const struct session_parts *parts, const char *cwd, struct err *err);
