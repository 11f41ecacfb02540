#include "sandbox/broker/proc_files.h"

#include "base/text.h"
#include "sandbox/broker/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* In the folder of a process or a thread. Left out are its memory ("mem", "pagemap"), the links
 * that lead out of /proc, and what describes the host ("net", "mounts", "mountinfo"). */
static const char *const process_files[] = {
    ".",      "auxv",  "children", "cmdline", "comm",          "environ",      "fd",
    "fdinfo", "io",    "limits",   "maps",    "oom_score",     "schedstat",    "smaps",
    "stat",   "statm", "status",   "task",    "oom_score_adj", "smaps_rollup", "wchan",
};

/* A listing of /proc itself tells which pids exist, as stat() does already. */
static const char *const machine_files[] = {
    ".",
    "sys/fs/inotify/max_user_watches",
    "sys/kernel/osrelease",
    "sys/kernel/pid_max",
    "sys/net/core/somaxconn",
    "sys/vm/overcommit_memory",
    "tty/drivers",
    "version",
    "vmstat",
};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* What follows a folder that is named by a number: "." if nothing does. NULL for another path. */
static const char *below_number(const char *path)
{
    size_t len = strspn(path, "0123456789");
    if (len == 0 || len > 9)
        return NULL;
    return path[len] == '/' ? path + len + 1 : path[len] ? NULL : ".";
}

struct proc_files {
    int root_cgroup; /* negative until it is needed */
};

struct proc_files *proc_files_new(void)
{
    struct proc_files *files = mem_alloc(sizeof *files);
    files->root_cgroup = -1;
    return files;
}

static int make_root_cgroup(void)
{
    static const char text[] = "0::/\n";
    AUTO_FD file = memfd_create("cgroup", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Sealed, or it would be memory that nobody counts, and a file that Landlock lets run. */
    if (file < 0 || pwrite(file, text, strlen(text), 0) < 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return -errno;
    return fd_take(&file);
}

/* The real file names the host's cgroups, whose limits a library would then fail to read. There is
 * one stand-in, as the run could keep each in a mapping, and we would be charged for them. */
static int open_root_cgroup(struct proc_files *files)
{
    if (files->root_cgroup < 0 && (files->root_cgroup = make_root_cgroup()) < 0)
        return files->root_cgroup;
    return (int)call_result(open(fd_path(files->root_cgroup).text, O_RDONLY | O_CLOEXEC));
}

static int open_of_process(const struct call *call, pid_t pid, const char *below)
{
    const struct tree *tree = call->config->tree;
    char number[16];
    snprintf(number, sizeof number, "%d", pid);
    /* Opened before the check: nothing in it can be opened once the pid has another owner. */
    AUTO_FD process = openat(tree->proc_fd, number, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return -errno;
    if (!tree_has(tree, pid))
        return -ENOENT;
    /* The kernel shows only the process's own threads in "task". */
    const char *name = text_starts(below, "task/") ? below_number(below + strlen("task/")) : below;
    if (name && strcmp(name, "cgroup") == 0)
        return open_root_cgroup(call->proc_files);
    if (name && strncmp(name, "fdinfo/", strlen("fdinfo/")) == 0)
        name = below_number(strchr(name, '/') + 1);
    if (!name || !is_among(name, process_files, COUNT_OF(process_files)))
        return -EACCES;
    return (int)call_result(openat(process, below, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
}

static int open_by_name(const struct call *call, const char *name)
{
    const struct tree *tree = call->config->tree;
    const char *below = below_number(name);
    if (below)
        return open_of_process(call, (pid_t)strtol(name, NULL, 10), below);
    if (!is_among(name, machine_files, COUNT_OF(machine_files)))
        return -EACCES;
    return (int)call_result(openat(tree->proc_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
}

/* The caller's descriptor serves only as a name, in which the kernel has resolved "self" and every
 * link. We check that name, and open it anew in our own /proc. */
long broker_read_proc(struct call *call)
{
    char path[128] = "";
    AUTO_FD named = call_open_operand(call);
    if (named < 0)
        return named;
    if (readlink(fd_path(named).text, path, sizeof path - 1) < 0)
        return -errno;
    bool is_top = strcmp(path, "/proc") == 0;
    if (!is_top && !text_starts(path, "/proc/"))
        return -EACCES;
    AUTO_FD file = open_by_name(call, is_top ? "." : path + strlen("/proc/"));
    return file < 0 ? file : call_give_fd(call, file, call->args[2] & O_CLOEXEC);
}
