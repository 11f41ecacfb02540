/* What a run may see: the system, its interpreter and the granted paths, as a zone's plan. */
#pragma once

#include "planner/interpreter.h"
#include "policy/policy.h"
#include "sandbox/host.h"

/* Files of ours. In a view their paths are relative; a zone gives them a folder. */
#define VIEW_BOOT "boot.pyc"
#define VIEW_NATIVE "_fumehood.so"
#define VIEW_SHIM "shim.so"
#define VIEW_SHELL "command.bash"
#define VIEW_BIN "bin"
#define VIEW_SITE "site"
#define VIEW_GITCONFIG "gitconfig"

#define VIEW_HOME "/home/sandbox"
#define VIEW_USER_HOME "/home/user"
#define VIEW_WORKSPACE "/workspace"
#define VIEW_SCRIPTS "/.fumehood/script"
/* In a work directory, where pip installs. */
#define VIEW_PACKAGES ".fumehood/packages"

struct view_entry {
    enum grant_kind kind;
    char *path;
    char *data;
};

struct view {
    struct view_entry *entries;
    size_t count;
    struct strlist trusted; /* what the host executes too, so that no run may write it */
    struct strlist granted; /* filesystem.read, without links */
};

void view_free(struct view *view);
/* `interpreter` may be NULL. */
int view_gather(struct view *view, const struct policy *policy,
                const struct interpreter *interpreter, struct err *err);
/* Adds another language's program, and its installation. */
void view_add_program(struct view *view, const char *program);
void view_add(struct view *view, enum grant_kind kind, const char *path, const char *data);
/* Adds a path, and each link on the way to it. Returns its real path, for the caller to free, or
 * NULL with errno set. With GRANT_DIR, only the links are added. */
char *view_follow(struct view *view, enum grant_kind kind, const char *path);
/* The error for a path of the policy's that view_follow() has just failed on. */
int view_refuse_path(const char *key, const char *path, struct err *err);
/* Adds the folders, links and files that make a private root a system. */
void view_add_fittings(struct view *view, const struct account *account, const char *home,
                       bool online);
/* Sorts it, and drops what something above it already covers. */
void view_settle(struct view *view);
/* Is the path within a host folder or file of the view? */
bool view_shows(const struct view *view, const char *path);
