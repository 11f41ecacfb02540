#include "sandbox/process.h"

#include "base/fd.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t process_clone(unsigned long flags)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_signal(int pidfd, int signal)
{
    return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? -errno : 0;
}

pid_t process_pid(int proc_fd, int pidfd)
{
    char path[48], text[512];
    snprintf(path, sizeof path, "self/fdinfo/%d", pidfd);
    fd_read_text_at(proc_fd, path, text, sizeof text);
    const char *line = strstr(text, "\nPid:");
    long pid = line ? strtol(line + strlen("\nPid:"), NULL, 10) : 0;
    return pid > 0 ? (pid_t)pid : 0;
}

int process_watch_children(struct err *err)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    int fd = sigprocmask(SIG_BLOCK, &children, NULL) < 0
                 ? -1
                 : signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? err_sys(err, "watch child processes") : fd;
}

void process_clear_watch(int watch_fd)
{
    struct signalfd_siginfo info;
    TEMP_FAILURE_RETRY(read(watch_fd, &info, sizeof info));
}

bool process_has_capabilities(uint64_t wanted)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    return (((uint64_t)sets[1].effective << 32 | sets[0].effective) & wanted) == wanted;
}

int process_suspend_capabilities(uint32_t chosen, bool suspended)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    uint32_t held = sets[0].permitted & chosen;
    sets[0].effective = suspended ? sets[0].effective & ~held : sets[0].effective | held;
    return held && syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

bool process_is_powerless(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{.permitted = 1}};
    return syscall(SYS_capget, &header, sets) == 0 && !sets[0].permitted && !sets[1].permitted &&
           prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}

int process_keep_capabilities(uint64_t kept, struct err *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    uint32_t low = (uint32_t)kept, high = (uint32_t)(kept >> 32);
    struct __user_cap_data_struct sets[2] = {{low, low, low}, {high, high, high}};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(err, "give up new privileges");
    return syscall(SYS_capset, &header, sets) < 0 ? err_sys(err, "drop capabilities") : 0;
}

static int write_map(int proc_fd, const char *process, const char *file, const char *text,
                     struct err *err)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", process, file);
    int rc = fd_write_text_at(proc_fd, path, text);
    return rc < 0 ? err_set(err, rc, "write the user namespace's %s: %s", file, strerror(-rc)) : 0;
}

int process_map_ids(int proc_fd, const char *process, uid_t inner_uid, uid_t uid, gid_t inner_gid,
                    gid_t gid, struct err *err)
{
    char uids[48], gids[48];
    snprintf(uids, sizeof uids, "%u %u 1", inner_uid, uid);
    snprintf(gids, sizeof gids, "%u %u 1", inner_gid, gid);
    int rc = write_map(proc_fd, process, "setgroups", "deny", err);
    if (rc == 0)
        rc = write_map(proc_fd, process, "uid_map", uids, err);
    return rc < 0 ? rc : write_map(proc_fd, process, "gid_map", gids, err);
}
