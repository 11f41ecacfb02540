/* What this host lets a sandbox be made of. */
#pragma once

#include "sandbox/limits/cgroup.h"

/* The account, and its folder, that `fumehood setup` makes. */
#define HOST_ACCOUNT "fumehood"
#define HOST_ACCOUNT_DIR "/var/lib/fumehood"

struct host {
    int landlock_abi; /* 0: none */
    struct cgroup_home cgroups;
    uid_t uid;
    gid_t gid;
    mode_t umask;
    unsigned cpus;
    bool can_switch_user; /* we are root, with the capabilities to become someone else */
    bool can_mount;       /* and with those to mount */
    bool can_broker;      /* no ancestor holds the kernel's one seccomp listener */
    bool counts_tasks;    /* RLIMIT_NPROC counts in each user namespace (Linux 5.14) */
};

struct account {
    uid_t uid;
    gid_t gid;
    char name[64];
    char home[256];
};

void host_probe(struct host *host);
/* Looks a name or a number up in /etc/passwd; a number needs no entry. False if there is none. */
bool host_find_account(const char *name, struct account *account);
/* Who runs are when we are root and the policy names nobody. False if no such id exists here. */
bool host_dedicated_account(struct account *account);
/* Could a user who owns nothing on the way read `path`? */
bool host_is_public(const char *path);
/* Builds a sandbox with nothing in it at the namespaces level. The error names the step. */
int host_try_namespaces(const struct plan_settings *settings, struct err *err);
