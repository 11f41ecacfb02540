#include "sandbox/broker/processes.h"

#include "base/text.h"
#include "sandbox/broker/lifelines.h"
#include "sandbox/broker/paths.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t call_process(struct call *call)
{
    return (pid_t)call_status(call, "Tgid", 10);
}

static bool is_caller(struct call *call, pid_t pid)
{
    return pid > 0 && (pid == call->thread || pid == call_process(call));
}

static bool is_member(const struct call *call, pid_t pid)
{
    return pid > 0 && tree_has(call->config->tree, pid);
}

/* A session that the run began holds nobody else, and no process can join a group beyond it. */
static bool in_own_session(const struct call *call)
{
    pid_t session = getsid(call->thread);
    return session > 0 && session != getsid(0);
}

long call_signal_member(struct call *call, pid_t pid, int signal, siginfo_t *info)
{
    char name[16];
    snprintf(name, sizeof name, "%d", pid);
    /* Opened before the check, so that a later owner of the pid can't get the signal. */
    AUTO_FD process = openat(call->config->tree->proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process < 0 || !is_member(call, pid))
        return -ESRCH;
    return call_result(syscall(SYS_pidfd_send_signal, process, signal, info, 0));
}

static long signal_group(struct call *call, pid_t group, int signal)
{
    CLEANUP(tree_list_free) struct tree_list members = {0};
    tree_list(call->config->tree, &members);
    long result = -ESRCH;
    for (size_t i = 0; i < members.count; i++) {
        if (getpgid(members.pids[i]) != group)
            continue;
        long rc = call_signal_member(call, members.pids[i], signal, NULL);
        result = result == 0 ? 0 : rc;
    }
    return result;
}

long broker_kill(struct call *call)
{
    pid_t pid = (pid_t)call->args[0];
    int signal = (int)call->args[1];
    if (pid == -1 || pid == INT_MIN)
        return -EPERM;
    if (pid == 0 ? in_own_session(call) : is_caller(call, pid))
        return CALL_CONTINUE;
    if (pid <= 0)
        return signal_group(call, pid ? -pid : getpgid(call->thread), signal);
    return call_signal_member(call, pid, signal, NULL);
}

long broker_tkill(struct call *call)
{
    pid_t thread = (pid_t)call->args[0];
    int signal = (int)call->args[1];
    if (is_caller(call, thread))
        return CALL_CONTINUE;
    pid_t process = call_process(call);
    if (process > 0 && tgkill(process, thread, signal) == 0)
        return 0;
    return call_signal_member(call, thread, signal, NULL);
}

/* The kernel checks that the thread is of that process. In another process of the run, any thread
 * may take the signal. */
long broker_tgkill(struct call *call)
{
    if (is_caller(call, (pid_t)call->args[0]))
        return CALL_CONTINUE;
    return call_signal_member(call, (pid_t)call->args[1], (int)call->args[2], NULL);
}

static long signal_with_info(struct call *call, pid_t pid, int signal, uint64_t address)
{
    siginfo_t info;
    int rc = address ? call_read(call, address, &info, sizeof info) : 0;
    info.si_signo = signal;
    return rc < 0 ? rc : call_signal_member(call, pid, signal, address ? &info : NULL);
}

long broker_sigqueue(struct call *call)
{
    if (is_caller(call, (pid_t)call->args[0]))
        return CALL_CONTINUE;
    const __u64 *args = call->args + (call->number == SYS_rt_tgsigqueueinfo);
    return signal_with_info(call, (pid_t)args[0], (int)args[1], args[2]);
}

long broker_pidfd_open(struct call *call)
{
    pid_t pid = (pid_t)call->args[0];
    AUTO_FD process = (int)call_result(syscall(SYS_pidfd_open, pid, (unsigned)call->args[1]));
    if (process < 0)
        return process;
    return is_member(call, pid) ? call_give_fd(call, process, true) : -ESRCH;
}

/* Pidfds also come from sockets, and a folder of /proc serves as one. Either only tells us a pid,
 * which is checked like any other. */
static long pid_behind(struct call *call, int their_fd)
{
    char name[64] = "", *end;
    AUTO_FD named = call_open_fd(call, their_fd);
    if (named < 0)
        return named;
    if (readlink(fd_path(named).text, name, sizeof name - 1) < 0)
        return -errno;
    if (name[0] != '/' && strstr(name, "pidfd"))
        return call_fd_info(call, their_fd, "Pid", 10);
    if (!text_starts(name, "/proc/"))
        return -EBADF;
    long pid = strtol(name + strlen("/proc/"), &end, 10);
    if (pid <= 0 || *end == '/')
        return -EBADF;
    /* The folder of a process that is gone stays empty, whoever has its pid now. */
    return faccessat(named, "stat", F_OK, 0) == 0 ? pid : -ESRCH;
}

long broker_pidfd_send_signal(struct call *call)
{
    if ((unsigned)call->args[3])
        return -EINVAL;
    long pid = pid_behind(call, (int)call->args[0]);
    return pid < 0 ? pid : signal_with_info(call, (pid_t)pid, (int)call->args[1], call->args[2]);
}

/* F_SETOWN picks who gets SIGIO. Only the caller can make this call, so it may pick only itself. */
long broker_set_owner(struct call *call)
{
    pid_t owner = (pid_t)call->args[2];
    return owner == 0 || is_caller(call, owner) ? CALL_CONTINUE : -EPERM;
}

/* No group comes to be without its lifeline. */
static long found_group(struct call *call, pid_t leader)
{
    int rc = leader < 0 ? leader : lifelines_add(call->lifelines, leader);
    return rc < 0 ? rc : CALL_CONTINUE;
}

long broker_setsid(struct call *call)
{
    return found_group(call, call_process(call));
}

/* The kernel lets a process move only itself and its children, and within its session. */
long broker_setpgid(struct call *call)
{
    pid_t pid = (pid_t)call->args[0], group = (pid_t)call->args[1];
    if (pid < 0 || group < 0)
        return -EINVAL;
    pid = pid ? pid : call_process(call);
    if (group == 0 || group == pid)
        return found_group(call, pid);
    return in_own_session(call) ? CALL_CONTINUE : -EPERM;
}

/* The calls below have no form that takes a pidfd. We make them ourselves, right after the check,
 * since the run could hold up a continued call for as long as it needs to turn the pids over. */

/* The seal has refused every kind of target but one process. */
long broker_set_priority(struct call *call)
{
    pid_t pid = (pid_t)call->args[1];
    if (is_caller(call, pid))
        return CALL_CONTINUE;
    if (!is_member(call, pid))
        return -ESRCH;
    return call_result(syscall(call->number, (int)call->args[0], pid, (int)call->args[2]));
}

/* Copies what `args` point to into `copy`, and points them there. */
static int copy_schedule(struct call *call, uint64_t args[3], void *copy, size_t size_max)
{
    size_t pointer = 2;
    uint32_t size = sizeof(struct sched_param);
    if (call->number == SYS_sched_setaffinity) {
        size = (uint32_t)args[1] < size_max ? (uint32_t)args[1] : (uint32_t)size_max;
        args[1] = size;
    } else if (call->number != SYS_sched_setscheduler) {
        pointer = 1;
    }
    if (call->number == SYS_sched_setattr) {
        /* It begins with its own size, where 0 means that of the first version. */
        int rc = call_read(call, args[pointer], &size, sizeof size);
        if (rc < 0 || size > size_max)
            return rc < 0 ? rc : -E2BIG;
        size = size ? size : 48;
    }
    int rc = call_read(call, args[pointer], copy, size);
    args[pointer] = (uintptr_t)copy;
    return rc;
}

long broker_set_schedule(struct call *call)
{
    pid_t pid = (pid_t)call->args[0];
    if (is_caller(call, pid))
        return CALL_CONTINUE;
    /* The most that the kernel reads for sched_setattr(), whatever size the copy then states, is a
     * page, and pages have up to 64 KiB. */
    size_t size_max = 64 * KIB;
    AUTO_FREE void *copy = mem_alloc(size_max);
    uint64_t args[3] = {call->args[0], call->args[1], call->args[2]};
    int rc = copy_schedule(call, args, copy, size_max);
    if (rc < 0)
        return rc;
    if (!is_member(call, pid))
        return -ESRCH;
    return call_result(syscall(call->number, pid, args[1], args[2]));
}

long broker_prlimit(struct call *call)
{
    pid_t pid = (pid_t)call->args[0];
    if (is_caller(call, pid))
        return CALL_CONTINUE;
    struct rlimit wanted, before;
    int rc = call->args[2] ? call_read(call, call->args[2], &wanted, sizeof wanted) : 0;
    if (rc < 0)
        return rc;
    if (!is_member(call, pid))
        return -ESRCH;
    if (prlimit(pid, (int)call->args[1], call->args[2] ? &wanted : NULL, &before) < 0)
        return -errno;
    return call->args[3] ? call_write(call, call->args[3], &before, sizeof before) : 0;
}
