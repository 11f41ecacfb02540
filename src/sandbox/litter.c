#include "sandbox/litter.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/limits/cgroup.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pid means something only in its own namespace, so names start with that. */
static bool name_prefix(char out[LITTER_NAME_SIZE])
{
    struct stat space = {0};
    bool known = stat("/proc/self/ns/pid", &space) == 0;
    snprintf(out, LITTER_NAME_SIZE, "fumehood-%lx-", (unsigned long)space.st_ino);
    return known;
}

void litter_name(char out[LITTER_NAME_SIZE])
{
    uint32_t salt = 0;
    TEMP_FAILURE_RETRY(getrandom(&salt, sizeof salt, 0));
    name_prefix(out);
    snprintf(out + strlen(out), LITTER_NAME_SIZE - strlen(out), "%d-%08x", getpid(), salt);
}

static bool has_dead_owner(const char *after_prefix)
{
    char *end;
    long pid = strtol(after_prefix, &end, 10);
    return pid > 0 && pid < INT32_MAX && *end == '-' && kill((pid_t)pid, 0) < 0 && errno == ESRCH;
}

static bool remove_cgroup(int parent, const char *name)
{
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
        return true;
    cgroup_kill(parent, name);
    return false;
}

static bool remove_matching(const char *folder, const char *prefix, bool only_dead, bool is_cgroup)
{
    AUTO_DIR dir = fd_open_dir(AT_FDCWD, folder);
    bool all_gone = true;
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        struct stat info;
        if (!text_starts(entry->d_name, prefix) ||
            (only_dead && !has_dead_owner(entry->d_name + strlen(prefix))) ||
            fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            info.st_uid != geteuid())
            continue;
        if (is_cgroup)
            all_gone &= remove_cgroup(dirfd(dir), entry->d_name);
        else
            all_gone &= fd_remove_tree(dirfd(dir), entry->d_name) != -ENOTEMPTY;
    }
    return all_gone;
}

static bool remove_cgroups(const struct plan *zone, const char *prefix, bool only_dead)
{
    struct cgroup_home home = {0};
    struct grant grant = plan_find(zone, GRANT_CGROUPS);
    if (grant.data.len == sizeof home)
        memcpy(&home, grant.data.data, sizeof home);
    bool all_gone = true;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (home.dirs[i][0])
            all_gone &= remove_matching(home.dirs[i], prefix, only_dead, true);
    return all_gone;
}

bool litter_remove(const struct plan *zone)
{
    bool all_gone = remove_cgroups(zone, plan_find(zone, GRANT_NAME).path, false);
    struct grant grant;
    PLAN_EACH (zone, grant) {
        /* Making it may have failed because the name was someone else's. */
        struct stat info;
        if (grant.kind == GRANT_PRIVATE && lstat(grant.path, &info) == 0 &&
            info.st_uid == geteuid())
            all_gone &= fd_remove_tree(AT_FDCWD, grant.path) != -ENOTEMPTY;
    }
    return all_gone;
}

bool litter_sweep(const struct plan *zone)
{
    char prefix[LITTER_NAME_SIZE];
    if (!name_prefix(prefix))
        return true; /* we can't tell whose pids the names hold */
    bool all_gone = remove_cgroups(zone, prefix, true);
    struct grant grant;
    PLAN_EACH (zone, grant) {
        AUTO_FREE char *parent = path_parent(grant.path);
        if (grant.kind == GRANT_PRIVATE)
            remove_matching(parent, prefix, true, false);
    }
    return all_gone;
}
