/* What the broker's files share: one call of the run's, and the means to look at its caller.
 *
 * The caller's other threads can change its memory and its descriptors at any moment. So a handler
 * reads each once, and acts on its own copy. It lets a call continue only when the numbers in the
 * registers make it safe. */
#pragma once

#include "base/fd.h"
#include "sandbox/broker/broker.h"

#include <limits.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>

/* A handler returns the call's result, a negative errno, or this. */
#define CALL_CONTINUE LONG_MIN

/* What the broker holds open for a run is bounded, so that the watchdog never lacks descriptors. */
enum { MEMFDS_MAX = 256, MAPPINGS_MAX = 256, UNLISTENED_MAX = 32, INOTIFY_MAX = 8 };

struct file_id {
    dev_t device;
    ino_t inode;
};

struct shared_memory {
    int memfds[MEMFDS_MAX];
    size_t memfd_count;
    uint64_t largest_mappings[MAPPINGS_MAX]; /* sizes that were asked for, largest first */
    size_t mapping_count;                    /* may exceed MAPPINGS_MAX */
};

struct unix_sockets {
    int unlistened[UNLISTENED_MAX]; /* a ring; -1 where empty */
    struct file_id *names;          /* a ring of the socket files that we made */
    size_t bound_count;
};

struct inotify_instances {
    struct {
        int fd;
        int their_fd;
        pid_t process;
    } ring[INOTIFY_MAX];
    size_t count;
};

struct broker {
    int listener;
    struct broker_config config;
    struct shared_memory memory;
    struct unix_sockets sockets;
    struct inotify_instances inotify;
};

/* Which arguments name a call's file. They count from 1, so that 0 means that there is none. */
struct operands {
    uint8_t fd;    /* the file, or the folder where the path starts */
    uint8_t path;  /* NULL there means the descriptor itself */
    uint8_t flags; /* AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH */
    bool no_follow;
};

struct call {
    struct broker *broker;
    uint64_t id;
    int number;
    pid_t thread;
    const __u64 *args;
    const __u64 *rest; /* the arguments after the descriptor and the path */
    struct operands operands;
    int proc; /* the caller's folder in /proc; -1 until it is needed */
};

/* What a system call of ours returned, as a handler's result. */
static inline long call_result(long rc)
{
    return rc < 0 ? -errno : rc;
}

/* call.c. Failures are negative errnos. */
int call_open(struct call *call, const char *name, int flags);
int call_read(struct call *call, uint64_t address, void *into, size_t size);
int call_read_text(struct call *call, uint64_t address, char *into, size_t size);
int call_write(struct call *call, uint64_t address, const void *data, size_t size);
/* A number from a line of the caller's status file, or of a descriptor's fdinfo. */
long call_status(struct call *call, const char *key, int base);
long call_fd_info(struct call *call, int their_fd, const char *key, int base);
/* Gives the caller a copy of `fd`, and returns its number there. */
int call_give_fd(struct call *call, int fd, bool close_on_exec);
int call_replace_fd(struct call *call, int fd, int their_fd, bool close_on_exec);
void call_report(struct call *call, const char *kind, const char *target);

/* paths.c. Descriptors are O_PATH. */
struct fd_path {
    char text[32];
};
/* The name by which a call that takes no descriptor reaches that very file. */
struct fd_path fd_path(int fd);
int call_open_fd(struct call *call, int their_fd);
int call_resolve(struct call *call, int their_dir_fd, const char *path, bool follow);
/* The file that the call's operands name. */
int call_open_operand(struct call *call);
bool call_owns(const struct call *call, int fd);
/* 0 for a file of the run's own, and otherwise -EACCES. A negative `fd` is passed on. */
int call_may_change(const struct call *call, int fd);

/* files.c. Each gets the file that it acts on. */
long broker_chmod(struct call *call, int file);
long broker_chown(struct call *call, int file);
long broker_utime(struct call *call, int file);
long broker_utimes(struct call *call, int file);
long broker_utimensat(struct call *call, int file);
long broker_setxattr(struct call *call, int file);
long broker_removexattr(struct call *call, int file);
long broker_truncate(struct call *call, int file);
long broker_getxattr(struct call *call);
long broker_open_truncating(struct call *call);

/* devices.c */
long broker_ioctl(struct call *call);
long broker_flock(struct call *call);
long broker_inotify_init(struct call *call);
long broker_inotify_add_watch(struct call *call);

/* processes.c */
pid_t call_process(struct call *call);
long call_signal_member(struct call *call, pid_t pid, int signal, siginfo_t *info);
long broker_kill(struct call *call);
long broker_tkill(struct call *call);
long broker_tgkill(struct call *call);
long broker_sigqueue(struct call *call);
long broker_pidfd_open(struct call *call);
long broker_pidfd_send_signal(struct call *call);
long broker_set_owner(struct call *call);
long broker_setpgid(struct call *call);
long broker_set_priority(struct call *call);
long broker_set_schedule(struct call *call);
long broker_prlimit(struct call *call);

/* sockets.c */
long broker_connect(struct call *call);
long broker_bind(struct call *call);
long broker_listen(struct call *call);
void broker_init_sockets(struct unix_sockets *sockets);

/* memory.c */
long broker_memfd_create(struct call *call);
long broker_mmap(struct call *call);
