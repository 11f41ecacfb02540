/* One process stands over each sandbox: it reaps, watches, brokers, and in the end kills. It is pid
 * 1 at the namespaces level, and a subreaper at the landlock level. It holds no code or output, and
 * the run can neither signal it nor look into it. */
#pragma once

#include "sandbox/guard_mounts.h"
#include "sandbox/order.h"
#include "sandbox/tree.h"

struct init {
    struct order *order; /* with FD_CONTROL and FD_COUNTERS */
    struct tree tree;
    int children_fd; /* from process_watch_children() */
    int link_fd;     /* our end of FD_LINK */
    pid_t child; /* the first process, if we forked it; else 0, and its template reports its end */
    int scratch_fd;
    int upper_fd; /* where an overlay's changes go, or -1 */
    int proxy_fd;
    int use_fd; /* see unused_namespaces.h; or -1 */
    int name_server_fd;
    struct guard_mounts *guards; /* NULL if it has none */
};

/* Sets `children_fd`, and makes the link: call it before the first process exists. */
int init_prepare(struct init *init, struct err *err);
/* Reports the box as ready once its first process is confined, and serves until the box ends or
 * the engine is gone. */
_Noreturn void init_serve(struct init *init);

/* The whole of an init at the landlock level, for a process in the parent Landlock domain. Returns
 * only in the run's first process, confined. */
void init_as_subreaper(struct order *order);

struct rusage;
/* A REPORT_EXITED for a process that wait4() has reaped. */
struct report init_exit_report(int status, const struct rusage *usage);
