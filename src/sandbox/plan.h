/* A sandbox, written down. The engine resolves and decides; the processes that apply a plan only
 * make system calls. A plan is flat, so it can be sent and compared.
 *
 * A zone's plan holds what all its sandboxes share: the read-only root. A box's plan holds what one
 * sandbox adds: its limits, and what it may write. */
#pragma once

#include "base/buf.h"
#include "sandbox/level.h"

#include <sys/types.h>
#include <time.h>

enum grant_kind {
    /* In a zone's plan, parents before their contents. */
    GRANT_READ,    /* a host path, read-only */
    GRANT_DATA,    /* the same, but readable as its owner could read it */
    GRANT_DEVICE,  /* a host device */
    GRANT_COPY,    /* a small host file; copying is cheaper than a mount in every sandbox */
    GRANT_LINK,    /* a symbolic link to `data` */
    GRANT_FILE,    /* a file of ours that holds `data` */
    GRANT_DIR,     /* an empty folder */
    GRANT_LOADER,  /* the dynamic loader, under a command allowlist */
    GRANT_EXECUTE, /* a program on that allowlist */
    GRANT_MODULE,  /* `data` as a memory file for templates, where no folder allows execution */
    GRANT_CGROUPS, /* `data` is a struct cgroup_home */
    GRANT_NAME,    /* what the names of the zone's folders and cgroups, or one box's, start with */

    /* In either. */
    GRANT_PRIVATE, /* a host folder that is made now, and removed with its zone or box */

    /* In a box's plan. */
    GRANT_WRITE,       /* a host path, writable */
    GRANT_STAND_IN,    /* the host folder `data`, writable, in the place of this one */
    GRANT_OVERLAY,     /* a host folder, whose changes go to "upper" in the host folder `data` */
    GRANT_MASKED,      /* a name inside that, which does not show */
    GRANT_HIDDEN,      /* a name inside the granted folder `data`, which can't be opened or moved */
    GRANT_GUARD,       /* stays read-only and in place, though inside a writable path */
    GRANT_GUARD_NAME,  /* the same, but it may come and go */
    GRANT_BARRED,      /* a name inside a writable path: whatever takes it is removed */
    GRANT_MEMORY,      /* a folder on the box's own in-memory file system */
    GRANT_WORKSPACE,   /* where the program starts */
    GRANT_PACKAGES,    /* counts against limits.packages_bytes, and not against the disk limit */
    GRANT_DESTINATION, /* `path` is an entry of network.allow, for the broker's name server */
};

struct grant {
    enum grant_kind kind;
    const char *path;
    struct bytes data; /* followed by a NUL, unless it is lent */
    bool lent;
};

struct plan_settings {
    struct limits limits;
    enum level level;
    uid_t uid;
    gid_t gid;
    mode_t umask;
    uint16_t proxy_port;      /* 0: no way out */
    bool any_covers_loopback; /* network.allow has `any`, and the host's loopback is allowed */
    bool switch_user;         /* we are root, and `uid` is a dedicated user */
    bool landlock;            /* the kernel has it */
    bool can_broker;          /* no ancestor holds the kernel's one seccomp listener */
    bool counts_tasks;        /* RLIMIT_NPROC counts in each user namespace */
    bool allowlist;           /* only GRANT_EXECUTE can be executed */
    bool multicall;           /* but one of those is other commands too */
    bool exec_workspace;
    bool persistent; /* a session: running out of memory ends one process, not all */
    /* What cgroups don't hold falls to the watchdog. */
    bool memory_cgroup;
    bool pids_cgroup;
    bool cpu_cgroup;
};

struct plan {
    struct plan_settings settings;
    struct buf grants;
};

#define PLAN_MAX (8 * MIB)
#define AUTO_PLAN CLEANUP(plan_free) struct plan

/* Visits each grant in order. */
#define PLAN_EACH(plan, grant) for (size_t at_##grant = 0; plan_next(plan, &at_##grant, &(grant));)

static inline const struct level_traits *plan_traits(const struct plan *plan)
{
    return level_traits(plan->settings.level);
}

struct plan plan_new(void);
struct plan plan_copy(const struct plan *plan);
void plan_free(struct plan *plan);
void plan_add(struct plan *plan, enum grant_kind kind, const char *path);
void plan_add_data(struct plan *plan, enum grant_kind kind, const char *path, struct bytes data);
/* With `lent`, large data stays where it is, and must last until the plan has been saved. */
void plan_add_grant(struct plan *plan, const struct grant *grant);
bool plan_next(const struct plan *plan, size_t *at, struct grant *grant);
/* The first grant of a kind; its path is NULL if there is none. */
struct grant plan_find(const struct plan *plan, enum grant_kind kind);

/* Is the grant a mount of a host path, in a zone or in a box? */
bool grant_is_zone_tree(enum grant_kind kind);
bool grant_is_box_tree(enum grant_kind kind);
bool grant_is_guard(enum grant_kind kind);

/* For a plan with nothing lent. */
void plan_encode(const struct plan *plan, struct buf *into);
int plan_decode(struct bytes encoded, struct plan *plan);
/* Returns a memory file. */
int plan_save(const struct plan *plan);
/* Maps one for the rest of the process's life: the plan can be read, but not changed or freed. */
int plan_map(int fd, struct plan *plan);
