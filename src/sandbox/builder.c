#include "sandbox/builder.h"

#include "base/fd.h"
#include "sandbox/build.h"
#include "sandbox/process.h"
#include "sandbox/root.h"
#include "sandbox/rules.h"
#include "sandbox/tree.h"
#include "sandbox/unused_namespaces.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define BOX_NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

struct builder {
    struct site site;
    bool private_root;
    bool own_processes;
    int children_fd;
    struct tree_list children; /* those that we forked */
    struct unused_namespaces *unused;
    int failure;
    struct err why;
};

static int settle(struct builder *builder, const int *trees, struct err *err)
{
    const struct plan_settings *settings = &builder->site.zone->settings;
    /* Whatever writes to our standard error would reach the caller's terminal. */
    if (dup2(STDIN_FILENO, STDERR_FILENO) < 0)
        return err_sys(err, "close standard error");
    if (settings->switch_user && (setresgid(settings->gid, settings->gid, settings->gid) < 0 ||
                                  setresuid(settings->uid, settings->uid, settings->uid) < 0))
        return err_sys(err, "become user %u", settings->uid);
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return err_sys(err, "set up the builder");
    if ((builder->children_fd = process_watch_children(err)) < 0)
        return builder->children_fd;
    return builder->private_root
               ? root_build(builder->site.zone, trees, &builder->site.has_proc, err)
               : process_keep_capabilities(0, err);
}

static bool forget_child(struct builder *builder, pid_t pid, bool forget)
{
    struct tree_list *children = &builder->children;
    for (size_t i = 0; i < children->count; i++) {
        if (children->pids[i] != pid)
            continue;
        if (forget)
            children->pids[i] = children->pids[--children->count];
        return true;
    }
    return false;
}

/* Without a pid namespace, the processes of a box whose init was killed come to us. */
static void kill_strays(struct builder *builder)
{
    struct tree ours = {.proc_fd = builder->site.host_proc_fd, .init = getpid()};
    CLEANUP(tree_list_free) struct tree_list children = {0};
    tree_add_children(&ours, ours.init, &children);
    for (size_t i = 0; i < children.count; i++) {
        if (forget_child(builder, children.pids[i], false))
            continue;
        /* Its own children come to us in turn, and its end brings us back here. */
        tree_signal(&(struct tree){.proc_fd = ours.proc_fd, .init = children.pids[i]}, SIGKILL);
        kill(children.pids[i], SIGKILL);
    }
}

static void reap(struct builder *builder)
{
    process_clear_watch(builder->children_fd);
    bool orderly = true;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        orderly &= forget_child(builder, pid, true) && status == 0;
        unused_namespaces_take_back(builder->unused, pid);
    }
    if (!orderly && !builder->own_processes)
        kill_strays(builder);
}

static int start(struct builder *builder, struct order *order, struct err *err)
{
    struct site *site = &builder->site;
    bool is_box = order->kind == ORDER_BOX;
    if (is_box && !builder->own_processes) {
        if ((order->fds[FD_RULESET] = rules_for_run(site->zone, &order->plan, err)) < 0)
            return order->fds[FD_RULESET];
        /* With no namespace to enter, the init has to be the fork's own parent. */
        AUTO_FD template = fd_take(&order->fds[FD_TEMPLATE]);
        if (template >= 0)
            return order_send(template, order, err);
    }
    site->use_fd = -1;
    int rc = is_box && unused_namespaces_suit(&order->plan.settings)
                 ? unused_namespaces_enter(builder->unused, site->host_proc_fd, &site->use_fd, err)
                 : 0;
    if (rc < 0)
        return rc;
    int namespaces = BOX_NAMESPACES & ~(site->use_fd >= 0 ? UNUSED_NAMESPACES : 0);
    pid_t pid = process_clone(is_box && builder->own_processes ? namespaces : 0);
    if (pid < 0)
        return err_sys(err, "make a sandbox's %s",
                       builder->own_processes ? "namespaces" : "process");
    if (pid > 0) {
        tree_list_add(&builder->children, pid);
        unused_namespaces_lend(builder->unused, site->use_fd, pid);
        return 0;
    }
    if (!is_box)
        build_for_template(site, order);
    if (builder->own_processes)
        build_in_namespaces(site, order);
    build_under_landlock(site, order);
}

static bool serve_order(struct builder *builder, int socket)
{
    AUTO_ORDER order = order_new(ORDER_BOX);
    if (order_receive(socket, &order) < 0)
        return false;
    if (order.kind == ORDER_SWEEP) {
        if (!builder->own_processes)
            kill_strays(builder);
        return true;
    }
    struct err err = builder->why;
    int rc = builder->failure ? builder->failure : start(builder, &order, &err);
    if (rc < 0)
        report_failure(order.fds[FD_CONTROL], rc, &err);
    return true;
}

void builder_main(const struct plan *zone, const int *trees, size_t tree_count, int host_proc_fd,
                  int socket)
{
    struct builder builder = {
        .site = {zone, host_proc_fd},
        .private_root = plan_traits(zone)->private_root,
        .own_processes = plan_traits(zone)->own_processes,
        .children_fd = -1,
        .unused = unused_namespaces_new(),
    };
    char go;
    if (TEMP_FAILURE_RETRY(read(socket, &go, 1)) != 1)
        _exit(1);
    builder.failure = settle(&builder, trees, &builder.why);
    for (size_t i = 0; i < tree_count; i++)
        close(trees[i]);

    struct pollfd fds[] = {{socket, POLLIN}, {builder.children_fd, POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) > 0) {
        if (fds[1].revents)
            reap(&builder);
        if (fds[0].revents && !serve_order(&builder, socket))
            break;
    }
    if (!builder.own_processes)
        tree_kill_descendants(host_proc_fd);
    _exit(0);
}
