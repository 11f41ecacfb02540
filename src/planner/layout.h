/* A policy, resolved against this host: the plans of its sandboxes, and what they really hold. */
#pragma once

#include "planner/host_folders.h"
#include "planner/indexes/indexes.h"
#include "planner/interpreter.h"
#include "planner/temp_dirs.h"
#include "policy/policy.h"
#include "sandbox/host.h"

struct layout_order {
    const struct host *host;
    enum level level;
    const struct policy *policy;
    const struct interpreter *interpreter; /* NULL where the host has no Python */
    const char *program;                   /* another language's, outside the system; or NULL */
    const struct strlist *trusted;         /* more that no run may write: the audit log */
    const struct strlist *changeable;      /* from host_writes_gather() */
    temp_dir_set exposed;                  /* by the grants of the engine's other policies */
    bool persistent;
    bool no_overlay; /* one has been tried for this policy, and failed */
};

struct layout {
    struct plan view; /* a zone's plan, but for its name and folders */
    struct plan box;  /* a box's, likewise */
    struct path_watch view_watch;
    struct path_watch box_watch;
    struct account account;
    struct host_folders host_folders;
    char *work_dir;     /* without links; NULL if the workspace is the box's own */
    char *git_folder;   /* what git must write to work in `work_dir`, if that is not granted */
    char *home;         /* at the namespaces level */
    char *lasting_home; /* the policy's, without links; else NULL */
    bool user_home;     /* as in its policy */
    char *path;         /* PATH, after our own folder */
    bool packages;      /* the network is on, so pip has somewhere to install */
    char *temp;         /* on the host, for its zone's folders; NULL if that needs none */
    enum temp_dir temp_place;
    temp_dir_set exposed; /* by its own grants */
    char *open_snapshots; /* snapshots.dir, if its runs can get at that; else NULL */
    struct strlist readable;
    struct strlist granted;  /* as in its view, */
    struct strlist trusted;  /* and likewise */
    struct strlist writable; /* on the host */
    struct strlist guarded;
    struct strlist warnings;
    struct strlist tool_variables; /* what its toolchains need */
    struct indexes indexes;
    struct strlist destinations; /* network.allow, and the indexes' hosts */
    struct buf trust; /* for the proxy, if it ends any TLS. It holds the authority's key */
};

/* Any thread may call it. On failure, too, `layout` is to be freed. */
int layout_make(const struct layout_order *order, struct layout *layout, struct err *err);
void layout_free(struct layout *layout);
/* ERR_INVALID if no snapshot can be kept from its runs, which then must not use any. */
int layout_check_snapshots(const struct layout *layout, struct err *err);
/* Does pip install into the work directory? */
bool layout_keeps_packages(const struct layout *layout);
/* Is some of what its runs write kept on the host, beyond their own end? */
bool layout_writes_host(const struct layout *layout);
/* Is the workspace the box's own, and its home as well? */
bool layout_is_user_home(const struct layout *layout);
