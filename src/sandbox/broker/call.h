/* What the broker's files share: one call of the run's, and the means to look at its caller.
 *
 * The caller's other threads can change its memory and its descriptors at any moment. So a handler
 * reads each once, and acts on its own copy. It lets a call continue only when the numbers in the
 * registers make it safe. */
#pragma once

#include "base/fd.h"
#include "sandbox/broker/config.h"

#include <errno.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>

/* A handler returns the call's result, a negative errno, or one of these. */
#define CALL_CONTINUE LONG_MIN
#define CALL_HELD (LONG_MIN + 1) /* it will use call_answer() itself, later */

/* Which arguments name a call's file. They count from 1, so that 0 means that there is none. */
struct operands {
    uint8_t fd;    /* the file, or the folder where the path starts */
    uint8_t path;  /* NULL there means the descriptor itself */
    uint8_t flags; /* AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH */
    bool no_follow;
};

struct call {
    const struct broker_config *config;
    int listener;
    uint64_t id;
    int number;
    pid_t thread;
    const __u64 *args;
    const __u64 *rest; /* the arguments after the descriptor and the path */
    struct operands operands;
    int proc; /* the caller's folder in /proc; -1 until it is needed */

    /* What handlers keep from one call to the next. Each is opaque but to its own module, which
     * bounds what it holds open, so that the watchdog never lacks descriptors. */
    struct shared_memory *memory;
    struct unix_sockets *sockets;
    struct abstract_sockets *abstract;
    struct loopback *loopback;
    struct inotify_instances *inotify;
    struct lifelines *lifelines;
    struct proc_files *proc_files;
    /* These are NULL where there is no proxy. */
    struct names *names;
    struct name_server *name_server;
    struct outward *outward;
};

/* What a system call of ours returned, as a handler's result. */
static inline long call_result(long rc)
{
    return rc < 0 ? -errno : rc;
}

/* Failures are negative errnos. */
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
/* Puts a copy of `ours` in the place of the socket that the call is about, with that one's flags.
 */
int call_replace_socket(struct call *call, int ours);
int call_put_socket(struct call *call, int ours, int their_fd, long their_flags);
void call_answer(const struct call *call, long result);
void call_report(struct call *call, const char *kind, const char *target);
