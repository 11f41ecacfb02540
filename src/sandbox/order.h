/* Messages between the engine and its helper processes. No code of a run ever holds these sockets.
 *
 * An order travels engine -> keeper -> builder -> init -> template, gaining descriptors on its way.
 * Reports come back on the order's own control socket. */
#pragma once

#include "base/err.h"
#include "sandbox/limits/cgroup.h"
#include "sandbox/plan.h"

enum order_kind {
    ORDER_BOX,
    ORDER_TEMPLATE,
    ORDER_DROP,  /* remove what a box left on the host */
    ORDER_SWEEP, /* the same, for one whose init did not see it to its end */
};

#define NAMESPACE_COUNT 6
#define ORDER_TREES_MAX 33

enum order_fd {
    FD_CONTROL,
    FD_STDIN,
    FD_STDOUT,
    FD_STDERR,
    FD_CHANNEL,
    FD_TEMPLATE, /* the template to fork; absent for a cold box */
    FD_LINK,     /* from the first process, and from the template that reaps it, to the init */
    FD_RULESET,
    FD_JOIN,
    FD_COUNTERS = FD_JOIN + CGROUP_CONTROLLERS,
    FD_NAMESPACES = FD_COUNTERS + COUNTERS,     /* pid first; build.c has their order */
    FD_STORE = FD_NAMESPACES + NAMESPACE_COUNT, /* the mount that holds an overlay's changes */
    FD_TREES,
    ORDER_FDS = FD_TREES + ORDER_TREES_MAX,
};

struct order {
    enum order_kind kind;
    struct plan plan;
    int fds[ORDER_FDS];
};

#define AUTO_ORDER CLEANUP(order_free) struct order

struct order order_new(enum order_kind kind);
void order_free(struct order *order);
int order_send(int socket, const struct order *order, struct err *err);
/* -EPIPE once the sender is gone. */
int order_receive(int socket, struct order *order);

/* In the order in which they are named in a result. */
enum overrun {
    OVERRUN_NONE,
    OVERRUN_MEMORY,
    OVERRUN_CPU_TIME,
    OVERRUN_PROCESSES,
    OVERRUN_DISK,
    OVERRUN_PACKAGES,
};

enum report_kind {
    /* To the engine. */
    REPORT_FAILED,     /* `text` says which step; the program will not start, or is being killed */
    REPORT_READY,      /* `value` is the wall_set; with the descriptors of enum ready_fd */
    REPORT_OVERRUN,    /* `value` is an enum overrun that the watchdog acted on */
    REPORT_CROWDED,    /* the run has all the processes that it may have */
    REPORT_DENIED,     /* `text` is a kind, a space and a target */
    REPORT_CONNECTION, /* with the proxy's end of a connection; for a direct one, `text` is its
 destination, and a pipe for the verdict follows */
    REPORT_NAMED, /* the name in `text` has a stand-in; to the init: these, each before a space, had
                     one */
    REPORT_WARNING, /* `text` is for the result, and says what became of a guarded name */
    REPORT_GUARDED, /* answers REPORT_GUARD; if a guard can't be made, the box fails instead */
    REPORT_ENDED,   /* every process is dead; `value` is the first one's wait status, or -1 */
    /* To the init. */
    REPORT_WATCH, /* the run began at `began` */
    REPORT_GUARD, /* make sure of every guard now */
    REPORT_GIVEN, /* the engine has written `given_bytes` in its folders */
    REPORT_STOP,
    REPORT_OPEN_PTY, /* an errand, with the socket for its answer */
    REPORT_CONNECT,  /* likewise; `value` is the port */
    REPORT_CONFINED, /* `value` is the wall_set; with the first process's pidfd and its seccomp
                        listener */
    REPORT_EXITED,   /* as REPORT_ENDED, for the first process alone */
};

enum ready_fd {
    READY_INIT,
    READY_PROGRAM, /* pidfds */
    READY_WORKSPACE,
    READY_SCRATCH, /* the in-memory file system, at the namespaces level */
    READY_PROXY,   /* a listening socket inside */
    READY_COUNTERS,
    READY_FDS = READY_COUNTERS + COUNTERS,
};

struct report {
    enum report_kind kind;
    int value;
    uint64_t cpu_us;
    uint64_t peak_bytes;
    uint64_t given_bytes;
    uint64_t ended_us; /* by clock_us(), when the first process was reaped */
    struct timespec began;
    char text[ERR_TEXT_SIZE];
};

int report_send(int socket, const struct report *report, const int *fds, size_t count);
void report_failure(int socket, int code, const struct err *err);
/* -EPIPE once the sender is gone. */
int report_receive(int socket, struct report *report, int *fds, size_t count);
