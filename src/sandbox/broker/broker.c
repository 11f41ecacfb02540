#include "sandbox/broker/broker.h"

#include "sandbox/broker/abstract.h"
#include "sandbox/broker/devices.h"
#include "sandbox/broker/files.h"
#include "sandbox/broker/lifelines.h"
#include "sandbox/broker/loopback.h"
#include "sandbox/broker/memory.h"
#include "sandbox/broker/name_server.h"
#include "sandbox/broker/names.h"
#include "sandbox/broker/outward.h"
#include "sandbox/broker/paths.h"
#include "sandbox/broker/proc_files.h"
#include "sandbox/broker/processes.h"
#include "sandbox/broker/renames.h"
#include "sandbox/broker/sockets.h"
#include "sandbox/unused_namespaces.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* Newer than some distributions' headers, and the same on every architecture. */
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

struct broker {
    struct broker_config config;
    struct call blank; /* what every call starts as */
    struct disk_notes notes;
};

struct handler {
    int number;
    long (*answer)(struct call *call);
    struct operands operands;
    long (*change)(struct call *call, int file); /* called only for a file of the run's own */
    const char *refused;                         /* its name, if all that we do is report it */
};

/* One row for each call that filters/run.c sends here. */
static const struct handler handlers[] = {
    {SYS_memfd_create, broker_memfd_create},
    {SYS_mmap, broker_mmap},

    {SYS_fchmod, .change = broker_chmod, .operands = {.fd = 1}},
    {SYS_fchmodat, .change = broker_chmod, .operands = {.fd = 1, .path = 2}},
    {SYS_fchmodat2, .change = broker_chmod, .operands = {.fd = 1, .path = 2, .flags = 4}},
    {SYS_fchown, .change = broker_chown, .operands = {.fd = 1}},
    {SYS_fchownat, .change = broker_chown, .operands = {.fd = 1, .path = 2, .flags = 5}},
    {SYS_utimensat, .change = broker_utimensat, .operands = {.fd = 1, .path = 2, .flags = 4}},
    {SYS_setxattr, .change = broker_setxattr, .operands = {.path = 1}},
    {SYS_lsetxattr, .change = broker_setxattr, .operands = {.path = 1, .no_follow = true}},
    {SYS_fsetxattr, .change = broker_setxattr, .operands = {.fd = 1}},
    {SYS_removexattr, .change = broker_removexattr, .operands = {.path = 1}},
    {SYS_lremovexattr, .change = broker_removexattr, .operands = {.path = 1, .no_follow = true}},
    {SYS_fremovexattr, .change = broker_removexattr, .operands = {.fd = 1}},
    {SYS_truncate, .change = broker_truncate, .operands = {.path = 1}},
    {SYS_getxattr, broker_getxattr, {.path = 1}},
    {SYS_lgetxattr, broker_getxattr, {.path = 1, .no_follow = true}},
    {SYS_openat, broker_open_truncating, {.fd = 1, .path = 2}},
#ifdef __x86_64__
    {SYS_chmod, .change = broker_chmod, .operands = {.path = 1}},
    {SYS_chown, .change = broker_chown, .operands = {.path = 1}},
    {SYS_lchown, .change = broker_chown, .operands = {.path = 1, .no_follow = true}},
    {SYS_utime, .change = broker_utime, .operands = {.path = 1}},
    {SYS_utimes, .change = broker_utimes, .operands = {.path = 1}},
    {SYS_futimesat, .change = broker_utimes, .operands = {.fd = 1, .path = 2}},
    {SYS_open, broker_open_truncating, {.path = 1}},
    {SYS_inotify_init, broker_inotify_init},
#endif
    {SYS_inotify_init1, broker_inotify_init},
    {SYS_inotify_add_watch, broker_inotify_add_watch},
    {SYS_ioctl, broker_ioctl, {.fd = 1}},
    {SYS_flock, broker_flock, {.fd = 1}},

    {SYS_kill, broker_kill},
    {SYS_tkill, broker_tkill},
    {SYS_tgkill, broker_tgkill},
    {SYS_rt_sigqueueinfo, broker_sigqueue},
    {SYS_rt_tgsigqueueinfo, broker_sigqueue},
    {SYS_pidfd_open, broker_pidfd_open},
    {SYS_pidfd_send_signal, broker_pidfd_send_signal},
    {SYS_fcntl, broker_set_owner},
    {SYS_setsid, broker_setsid},
    {SYS_setpgid, broker_setpgid},
    {SYS_setpriority, broker_set_priority},
    {SYS_ioprio_set, broker_set_priority},
    {SYS_sched_setaffinity, broker_set_schedule},
    {SYS_sched_setattr, broker_set_schedule},
    {SYS_sched_setparam, broker_set_schedule},
    {SYS_sched_setscheduler, broker_set_schedule},
    {SYS_prlimit64, broker_prlimit},

#ifdef SYS_rename
    {SYS_rename, broker_rename_paths},
#endif
    {SYS_renameat, broker_rename_at},
    {SYS_renameat2, broker_rename_at},

    {SYS_shmget, .refused = "shmget"},
    {SYS_semget, .refused = "semget"},
    {SYS_msgget, .refused = "msgget"},
    {SYS_mq_open, .refused = "mq_open"},

    {SYS_socket, broker_datagram_socket},
    {SYS_connect, broker_connect},
    {SYS_bind, broker_bind},
    {SYS_listen, broker_listen},
};

static bool open_way_out(struct call *blank)
{
    blank->names = names_new(blank->config);
    blank->name_server = name_server_new(blank->names, blank->config->name_server_fd);
    return blank->name_server && (blank->outward = outward_new());
}

struct broker *broker_new(int listener, const struct broker_config *config)
{
    struct lifelines *lifelines =
        config->leader ? lifelines_new(config->tree, config->leader) : NULL;
    if (config->leader && !lifelines)
        return NULL;
    AUTO_FREE struct broker *broker = mem_alloc(sizeof *broker);
    broker->config = *config;
    broker->blank = (struct call){
        .config = &broker->config,
        .listener = listener,
        .proc = -1,
        .memory = shared_memory_new(),
        .sockets = unix_sockets_new(),
        .abstract = abstract_sockets_new(),
        .loopback = loopback_new(config->tree, config->proxy_port),
        .inotify = inotify_instances_new(),
        .lifelines = lifelines,
        .proc_files = proc_files_new(),
    };
    /* A private root has no name server where our /proc would show other processes than the run's.
     */
    bool online = config->proxy_port && (config->leader || config->name_server_fd >= 0);
    return !online || open_way_out(&broker->blank) ? mem_take(&broker) : NULL;
}

int broker_dial(struct broker *broker, int family, uint16_t port)
{
    struct loopback_name name = {family == AF_INET6 ? LOOPBACK_IPV6 : 0, port};
    return loopback_connect(broker->blank.loopback, 0, AF_INET, name);
}

uint64_t broker_shared_bytes(struct broker *broker, const struct tree_list *members)
{
    return shared_memory_bytes(broker->blank.memory, broker->config.tree, members);
}

const struct disk_notes *broker_disk_notes(const struct broker *broker)
{
    return &broker->notes;
}

static long change_own_file(struct call *call, const struct handler *handler)
{
    AUTO_FD file = call_open_operand(call);
    /* In a private root we have the run's user and mounts, which refuse what is not its own. */
    int rc = call->config->leader ? call_may_change(call, file) : file;
    return rc < 0 ? rc : handler->change(call, file);
}

/* A call that was noted needs a decision too only under SYSCALLS_BROKER, and if it has a handler.
 */
static long dispatch(struct call *call, bool noted)
{
    if (!call->config->leader && unused_namespaces_used_by(call->number))
        return unused_namespaces_note_use(call->config->use_fd) < 0 ? -ENOMEM : CALL_CONTINUE;
    bool decides = !noted || call->config->leader;
    for (size_t i = 0; decides && i < COUNT_OF(handlers); i++) {
        const struct handler *handler = &handlers[i];
        if (handler->number != call->number)
            continue;
        if (handler->refused) {
            call_report(call, "syscall", handler->refused);
            return -ENOSYS;
        }
        call->operands = handler->operands;
        call->rest = call->args + (call->operands.path ? call->operands.path : call->operands.fd);
        return handler->change ? change_own_file(call, handler) : handler->answer(call);
    }
    return noted ? CALL_CONTINUE : -ENOSYS;
}

static bool receive(int listener, struct seccomp_notif *request)
{
    /* Receiving ignores O_NONBLOCK, and a listener whose last process is gone also ends a poll. */
    struct pollfd waiting = {listener, POLLIN, 0};
    return poll(&waiting, 1, 0) == 1 && (waiting.revents & POLLIN) &&
           ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, request) == 0;
}

void broker_answer(struct broker *broker)
{
    struct seccomp_notif request = {0};
    struct call call = broker->blank;
    if (!receive(call.listener, &request))
        return;
    call.id = request.id;
    call.number = request.data.nr;
    call.thread = (pid_t)request.pid;
    call.args = request.data.args;
    long result = dispatch(&call, disk_notes_take(&broker->notes, &request.data));
    fd_close(&call.proc);
    if (result != CALL_HELD)
        call_answer(&call, result);
}

void broker_wait(const struct broker *broker, struct pollfd fds[BROKER_WAITS], int *timeout_ms)
{
    bool online = broker && broker->blank.outward;
    fds[0] = (struct pollfd){online ? name_server_fd(broker->blank.name_server) : -1, POLLIN};
    fds[1] = (struct pollfd){online ? outward_wait(broker->blank.outward, timeout_ms) : -1, POLLIN};
}

void broker_serve(struct broker *broker, const struct pollfd fds[BROKER_WAITS])
{
    if (fds[0].revents)
        name_server_serve(broker->blank.name_server);
    if (fds[1].fd >= 0)
        outward_serve(broker->blank.outward);
}

void broker_learn_names(struct broker *broker, char *names)
{
    for (char *name; broker && broker->blank.names && (name = strsep(&names, " "));)
        names_learn(broker->blank.names, name);
}
