#include "sandbox/init.h"

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/confine.h"
#include "sandbox/init_errands.h"
#include "sandbox/limits/watchdog.h"
#include "sandbox/notices.h"
#include "sandbox/process.h"
#include "sandbox/syscalls.h"
#include "sandbox/unused_namespaces.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A run that is refused things in a loop must not keep the engine busy. */
#define DENIALS_MAX 256
#define DENIALS_EVERY_MS 10000
/* Rounds of killing before pid 1 leaves the job to the kernel, which does it as it exits. */
#define KILL_ROUNDS 50

struct watch {
    struct init *init;
    const struct plan_settings *settings;
    int control;
    int program_fd;
    int listener;
    struct strlist writable;
    struct strlist destinations;
    struct broker_config broker_config;
    struct watchdog dog;
    uint64_t next_look_ms; /* 0 until the run begins */
    unsigned denials;
    uint64_t denials_until_ms;
    bool told_crowded;
    bool told_cpu_time;
    bool over;
    bool judged;        /* the watchdog has had its last word */
    struct report exit; /* of the first process */
};

static void tell(const struct watch *watch, enum report_kind kind, int value)
{
    notice_send(watch->control, &(struct report){.kind = kind, .value = value}, NULL, 0);
}

/* Ends the box, in a way that is not taken for the program's doing. */
static void fail(struct watch *watch, int code, const struct err *err)
{
    report_failure(watch->control, code, err);
    watch->over = watch->judged = true;
}

static void on_denied(void *context, const char *kind, const char *target)
{
    struct watch *watch = context;
    struct report report = {.kind = REPORT_DENIED};
    snprintf(report.text, sizeof report.text, "%s %s", kind, target);
    if (clock_ms() >= watch->denials_until_ms) {
        watch->denials = 0;
        watch->denials_until_ms = clock_ms() + DENIALS_EVERY_MS;
    }
    if (watch->denials++ < DENIALS_MAX)
        notice_send(watch->control, &report, NULL, 0);
}

static void tell_text(const struct watch *watch, enum report_kind kind, const char *text,
                      const int *fds, size_t count)
{
    struct report report = {.kind = kind};
    snprintf(report.text, sizeof report.text, "%s", text);
    notice_send(watch->control, &report, fds, count);
}

static void on_connected(void *context, int fd, const char *destination, int verdict_fd)
{
    tell_text(context, REPORT_CONNECTION, destination ? destination : "", (int[]){fd, verdict_fd},
              2);
}

static void on_named(void *context, const char *name)
{
    tell_text(context, REPORT_NAMED, name, NULL, 0);
}

static void read_control(struct watch *watch);
static void look(struct watch *watch);

/* A long copy must not leave the run unwatched, nor outlast a call to stop. */
static bool on_copying(void *context, uint64_t bytes)
{
    struct watch *watch = context;
    if (watch->dog.disk)
        disk_meter_charge(watch->dog.disk, bytes);
    if (poll(&(struct pollfd){watch->control, POLLIN}, 1, 0) == 1)
        read_control(watch);
    if (!watch->over && watch->next_look_ms && clock_ms() >= watch->next_look_ms)
        look(watch);
    return !watch->over;
}

struct report init_exit_report(int status, const struct rusage *usage)
{
    return (struct report){
        .kind = REPORT_EXITED,
        .value = status,
        .cpu_us = tree_time_us(usage->ru_utime) + tree_time_us(usage->ru_stime),
        .peak_bytes = (uint64_t)usage->ru_maxrss * KIB,
        .ended_us = clock_us(),
    };
}

/* Returns false once we have no children left. */
static bool reap(struct watch *watch)
{
    process_clear_watch(watch->init->children_fd);
    for (;;) {
        int status;
        struct rusage usage;
        pid_t pid = wait4(-1, &status, WNOHANG | __WALL, &usage);
        if (pid <= 0)
            return pid == 0;
        struct report report = init_exit_report(status, &usage);
        watch->exit.cpu_us += report.cpu_us;
        if (report.peak_bytes > watch->exit.peak_bytes)
            watch->exit.peak_bytes = report.peak_bytes;
        if (pid == watch->init->child) {
            watch->init->child = 0;
            watch->exit.value = status;
            watch->exit.ended_us = report.ended_us;
            watch->over = true;
        }
    }
}

static int start_broker(struct watch *watch)
{
    struct grant grant;
    const char *private_folder = NULL;
    PLAN_EACH (&watch->init->order->plan, grant) {
        if (grant_is_box_tree(grant.kind))
            strlist_add(&watch->writable, grant.path);
        if (grant.kind == GRANT_DESTINATION)
            strlist_add(&watch->destinations, grant.path);
        if (grant.kind == GRANT_PRIVATE) /* the last, which is not the workspace */
            private_folder = grant.path;
    }
    watch->broker_config = (struct broker_config){
        .tree = &watch->init->tree,
        .writable = &watch->writable,
        .private_folder = private_folder,
        .leader = plan_traits(&watch->init->order->plan)->brokered ? watch->init->child : 0,
        .proxy_port = watch->settings->proxy_port,
        .use_fd = watch->init->use_fd,
        .destinations = &watch->destinations,
        .any_covers_loopback = watch->settings->any_covers_loopback,
        .name_server_fd = watch->init->name_server_fd,
        .denied = on_denied,
        .named = on_named,
        .connected = on_connected,
        .overlay = plan_find(&watch->init->order->plan, GRANT_OVERLAY).path,
        .lift = {watch->settings->limits.disk_bytes, on_copying, watch},
        .context = watch,
    };
    watch->dog.broker = broker_new(watch->listener, &watch->broker_config);
    return watch->dog.broker ? 0 : -ENOMEM;
}

static void warn_if_proxy_only(const struct watch *watch)
{
    const struct init *init = watch->init;
    if (!watch->settings->proxy_port || plan_traits(&init->order->plan)->brokered ||
        init->name_server_fd >= 0)
        return;
    AUTO_FREE char *text = mem_printf(
        "only clients that use http_proxy and https_proxy can reach the network, since %s",
        watch->settings->can_broker ? "this host gives the sandbox no /proc of its own"
                                    : "whatever started fumehood has the one seccomp listener");
    tell_text(watch, REPORT_WARNING, text, NULL, 0);
}

static int report_ready(struct watch *watch, int walls, struct err *err)
{
    struct init *init = watch->init;
    if (!init->child && !init->tree.own_proc &&
        !(init->tree.adopted = process_pid(init->tree.proc_fd, watch->program_fd)))
        return err_set(err, -ESRCH, "the sandbox's first process is gone");
    if (watch->listener >= 0 && start_broker(watch) < 0)
        return err_sys(err, "start the broker");
    warn_if_proxy_only(watch);

    const char *path = plan_find(&init->order->plan, GRANT_WORKSPACE).path;
    AUTO_FD self = process_open(getpid());
    if (self < 0)
        return err_sys(err, "open a pidfd");
    AUTO_FD workspace = fd_open_real(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (workspace < 0)
        return err_sys(err, "open the workspace %s", path);
    int fds[READY_FDS] = {self, watch->program_fd, workspace, init->scratch_fd, init->proxy_fd};
    for (int i = 0; i < COUNTERS; i++)
        fds[READY_COUNTERS + i] = init->order->fds[FD_COUNTERS + i];
    struct report report = {.kind = REPORT_READY, .value = walls};
    int rc = report_send(watch->control, &report, fds, READY_FDS);
    fd_close(&init->proxy_fd);
    return rc < 0 ? err_set(err, rc, "report to the engine: %s", strerror(-rc)) : 0;
}

static void read_link(struct watch *watch)
{
    struct report report;
    struct err err;
    int fds[2];
    if (report_receive(watch->init->link_fd, &report, fds, COUNT_OF(fds)) < 0) {
        /* Our own child closes the link as it starts. Otherwise the template is gone. */
        fd_close(&watch->init->link_fd);
        watch->over |= watch->program_fd < 0;
    } else if (report.kind == REPORT_CONFINED) {
        watch->program_fd = fds[0];
        watch->listener = fds[1];
        int rc = report_ready(watch, report.value, &err);
        if (rc != 0)
            fail(watch, rc, &err);
    } else if (report.kind == REPORT_EXITED) {
        report.cpu_us += watch->exit.cpu_us;
        watch->exit = report;
        watch->init->tree.adopted = 0;
        watch->over = true;
        fd_close(&watch->init->link_fd);
    } else {
        report_send(watch->control, &report, NULL, 0);
        watch->over = true;
    }
}

static bool renew_guards(struct watch *watch, enum guard_occasion occasion)
{
    if (!watch->init->guards)
        return true;
    AUTO_STRLIST warnings = {0};
    struct err err;
    int rc = guard_mounts_renew(watch->init->guards, occasion, &warnings, &err);
    for (size_t i = 0; i < warnings.count; i++)
        tell_text(watch, REPORT_WARNING, warnings.items[i], NULL, 0);
    if (rc != 0)
        fail(watch, rc, &err);
    return rc == 0;
}

static void read_control(struct watch *watch)
{
    struct report report;
    AUTO_FD errand = -1;
    int rc = report_receive(watch->control, &report, &errand, 1);
    if (rc == -EAGAIN)
        return;
    struct err err;
    if (rc < 0 && rc != -EPIPE) {
        fail(watch, err_set(&err, rc, "hear from the engine: %s", strerror(-rc)), &err);
    } else if (rc == 0 && report.kind == REPORT_GUARD) {
        struct report answer = {.kind = REPORT_GUARDED};
        if (renew_guards(watch, GUARD_DEMAND) && report_send(watch->control, &answer, NULL, 0) < 0)
            watch->over = true;
    } else if (errand >= 0 && (rc = unused_namespaces_note_use(watch->init->use_fd)) < 0) {
        fail(watch, err_set(&err, rc, "note a use of the network: %s", strerror(-rc)), &err);
    } else if (errand >= 0) {
        init_errands_answer(&watch->init->order->plan, watch->dog.broker, &report, errand);
    } else if (rc == 0 && report.kind == REPORT_NAMED) {
        broker_learn_names(watch->dog.broker, report.text);
    } else if (rc == 0 && report.kind == REPORT_GIVEN) {
        if (watch->dog.disk)
            disk_meter_charge(watch->dog.disk, report.given_bytes);
    } else if (rc < 0 || report.kind != REPORT_WATCH) {
        watch->over = true;
    } else if (!watch->next_look_ms) {
        renew_guards(watch, GUARD_CHANGE);
        if ((rc = watchdog_start(&watch->dog, report.began, &err)) < 0)
            fail(watch, rc, &err);
        watch->next_look_ms = clock_ms() + WATCHDOG_SOON_MS;
    }
}

static void kill_largest(const struct watch *watch)
{
    char name[16];
    snprintf(name, sizeof name, "%d", watch->dog.largest);
    AUTO_FD process = openat(watch->init->tree.proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process >= 0 && tree_has(&watch->init->tree, watch->dog.largest))
        process_signal(process, SIGKILL);
}

static void look(struct watch *watch)
{
    struct err err;
    int overrun = watchdog_look(&watch->dog, &err);
    if (overrun < 0) {
        fail(watch, overrun, &err);
        return;
    }
    watch->next_look_ms = clock_ms() + (uint64_t)watch->dog.wait_ms;
    if (watch->dog.crowded && !watch->told_crowded)
        tell(watch, REPORT_CROWDED, 0);
    watch->told_crowded = watch->dog.crowded;
    if (watch->dog.warned && !watch->told_cpu_time)
        tell(watch, REPORT_OVERRUN, OVERRUN_CPU_TIME);
    watch->told_cpu_time = watch->dog.warned;
    if (overrun == OVERRUN_NONE)
        return;
    tell(watch, REPORT_OVERRUN, overrun);
    if (overrun == OVERRUN_MEMORY && watch->settings->persistent)
        kill_largest(watch);
    else
        watch->over = watch->judged = true;
}

static void look_back(struct watch *watch)
{
    struct err err;
    int overrun = watch->judged ? 0 : watchdog_finish(&watch->dog, watch->exit.cpu_us, &err);
    if (overrun < 0)
        fail(watch, overrun, &err);
    else if (overrun != OVERRUN_NONE)
        tell(watch, REPORT_OVERRUN, overrun);
}

static void serve_once(struct watch *watch)
{
    struct init *init = watch->init;
    uint64_t now = clock_ms();
    int timeout = !watch->next_look_ms        ? -1
                  : watch->next_look_ms > now ? (int)(watch->next_look_ms - now)
                                              : 0;
    enum { CONTROL, LINK, CHILDREN, LISTENER, PROGRAM, GUARDS, BROKER };
    struct pollfd fds[BROKER + BROKER_WAITS] = {
        [CONTROL] = {watch->control, POLLIN},
        [LINK] = {init->link_fd, POLLIN},
        [CHILDREN] = {init->children_fd, POLLIN},
        [LISTENER] = {watch->listener, POLLIN},
        /* With its template gone, only this tells that the first process has ended. */
        [PROGRAM] = {init->link_fd < 0 && !init->child ? watch->program_fd : -1, POLLIN},
        [GUARDS] = {init->guards ? guard_mounts_wait(init->guards, &timeout) : -1, POLLIN},
    };
    broker_wait(watch->dog.broker, &fds[BROKER], &timeout);
    struct err err;
    if (poll(fds, COUNT_OF(fds), timeout) < 0 && errno != EINTR)
        fail(watch, err_sys(&err, "watch the sandbox"), &err);
    if (fds[GUARDS].revents || (init->guards && guard_mounts_overdue(init->guards)))
        renew_guards(watch, GUARD_CHANGE);
    if (fds[LINK].revents)
        read_link(watch);
    if (fds[CHILDREN].revents)
        reap(watch);
    if (fds[CONTROL].revents)
        read_control(watch);
    if (fds[LISTENER].revents & POLLIN)
        broker_answer(watch->dog.broker);
    else if (fds[LISTENER].revents)
        watch->listener = -1;
    broker_serve(watch->dog.broker, &fds[BROKER]);
    watch->over |= fds[PROGRAM].revents != 0;
    if (!watch->over && watch->next_look_ms && clock_ms() >= watch->next_look_ms)
        look(watch);
}

static bool has_ended(int pidfd)
{
    return pidfd < 0 || poll(&(struct pollfd){pidfd, POLLIN}, 1, 0) == 1;
}

/* Every process of the run is the first one or our descendant, so the kernel can say when none is
 * left. Returns false if pid 1 should stop trying. */
static bool kill_everything(struct watch *watch)
{
    struct init *init = watch->init;
    bool is_subreaper = !level_traits(watch->settings->level)->own_processes;
    process_signal(watch->program_fd, SIGKILL);
    for (int round = 0; is_subreaper || round < KILL_ROUNDS; round++) {
        /* In this order: its orphans are ours by the time that it has ended. */
        bool first_ended = has_ended(watch->program_fd);
        bool children = reap(watch);
        if (first_ended && !children && init->link_fd < 0)
            return true;
        if (children && is_subreaper)
            tree_kill_children(&init->tree);
        if (children || round > 0)
            tree_signal(&init->tree, SIGKILL);
        struct pollfd fds[] = {
            {init->link_fd, POLLIN},
            {init->children_fd, POLLIN},
            {first_ended ? -1 : watch->program_fd, POLLIN},
        };
        if (poll(fds, COUNT_OF(fds), WATCHDOG_SOON_MS) > 0 && fds[0].revents)
            read_link(watch);
    }
    return false;
}

void init_serve(struct init *init)
{
    int *fds = init->order->fds;
    struct watch watch = {
        .init = init,
        .settings = &init->order->plan.settings,
        .control = fd_take(&fds[FD_CONTROL]),
        .program_fd = -1,
        .listener = -1,
        .dog = {&init->order->plan, &init->tree, NULL, &fds[FD_COUNTERS], init->scratch_fd,
                init->upper_fd},
        .exit = {.value = -1},
    };
    fd_close_each(fds, FD_COUNTERS);
    fd_close_each(&fds[FD_NAMESPACES], ORDER_FDS - FD_NAMESPACES);
    /* An engine that is slow to read must not stop the watchdog. */
    struct err err;
    if (fd_set_nonblocking(watch.control) < 0)
        fail(&watch, err_sys(&err, "set up the init's socket"), &err);

    while (!watch.over)
        serve_once(&watch);
    if (kill_everything(&watch))
        watch.exit.kind = REPORT_ENDED;
    else
        watch.exit.kind = REPORT_EXITED;
    renew_guards(&watch, GUARD_END);
    look_back(&watch);
    if (watch.dog.peak_bytes > watch.exit.peak_bytes)
        watch.exit.peak_bytes = watch.dog.peak_bytes;
    report_send(watch.control, &watch.exit, NULL, 0);
    _exit(0);
}

int init_prepare(struct init *init, struct err *err)
{
    int link[2];
    if ((init->children_fd = process_watch_children(err)) < 0)
        return init->children_fd;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) < 0)
        return err_sys(err, "make a socket pair");
    init->link_fd = link[0];
    init->order->fds[FD_LINK] = link[1];
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? err_sys(err, "become undumpable") : 0;
}

static int become_subreaper(struct init *init, struct err *err)
{
    sigset_t all;
    sigfillset(&all);
    if (fd_close_others(init->order->fds, ORDER_FDS) < 0 ||
        sigprocmask(SIG_SETMASK, &all, NULL) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return err_sys(err, "become a subreaper");
    init->tree = (struct tree){.proc_fd = open("/proc", O_PATH | O_CLOEXEC), .init = getpid()};
    if (init->tree.proc_fd < 0 ||
        faccessat(init->tree.proc_fd, "thread-self/children", F_OK, 0) < 0)
        return err_sys(err, "find child processes in /proc");
    return init_prepare(init, err);
}

void init_as_subreaper(struct order *order)
{
    struct init init = {.order = order,
                        .scratch_fd = -1,
                        .upper_fd = -1,
                        .proxy_fd = -1,
                        .name_server_fd = -1,
                        .use_fd = -1};
    struct err err;
    int rc = become_subreaper(&init, &err);
    if (rc == 0 && (init.child = fork()) < 0)
        rc = err_sys(&err, "fork the sandbox's first process");
    if (rc != 0) {
        report_failure(order->fds[FD_CONTROL], rc, &err);
        _exit(1);
    }
    if (init.child)
        init_serve(&init);
    confine(order, SYSCALLS_SEAL);
}
