#include "sandbox/keeper.h"

#include "base/fd.h"
#include "base/path.h"
#include "sandbox/builder.h"
#include "sandbox/limits/cgroup_stock.h"
#include "sandbox/litter.h"
#include "sandbox/mount.h"
#include "sandbox/order.h"
#include "sandbox/process.h"
#include "sandbox/root.h"
#include "sandbox/tree.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENGINE_FD 3

#define RETRY_MS 10
#define RETRIES 500

struct keeper {
    struct plan zone;
    struct cgroup_stock cgroups;
    int proc_fd;
    int builder_fd;
    pid_t builder;
    int failure;
    struct err why;
};

int keeper_brief(int socket, const struct plan *zone, struct err *err)
{
    AUTO_FD plan = plan_save(zone);
    int rc = plan < 0 ? plan : fd_send(socket, "", 1, &plan, 1);
    return rc < 0 ? err_set(err, rc, "pass on the sandbox's plan: %s", strerror(-rc)) : 0;
}

int keeper_start(int *socket, pid_t *pid, struct err *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(err, "make a socket pair");
    AUTO_FD ours = pair[0];
    AUTO_FD theirs = pair[1];

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    int rc = posix_spawn_file_actions_adddup2(&actions, theirs, ENGINE_FD);
    for (int fd = STDIN_FILENO; rc == 0 && fd <= STDERR_FILENO; fd++)
        rc = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    /* Deaf to the terminal and to a service manager: only the engine's going ends it. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    if (rc == 0)
        rc = posix_spawn(pid, "/proc/self/exe", &actions, &attributes,
                         (char *[]){KEEPER_PROCESS_NAME, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (rc != 0)
        return err_set(err, -rc, "start a helper process: %s", strerror(rc));
    *socket = fd_take(&ours);
    return 0;
}

static int read_plan(struct keeper *keeper)
{
    char mark;
    AUTO_FD plan = -1;
    if (fd_close_others((int[]){ENGINE_FD}, 1) < 0 ||
        fd_receive(ENGINE_FD, &mark, 1, &plan, 1) <= 0 || plan_map(plan, &keeper->zone) < 0)
        return -EBADMSG;
    struct grant cgroups = plan_find(&keeper->zone, GRANT_CGROUPS);
    if (cgroups.data.len == sizeof keeper->cgroups.home)
        memcpy(&keeper->cgroups.home, cgroups.data.data, sizeof keeper->cgroups.home);
    return 0;
}

/* With no private root, the files of ours that runs need lie in the zone's folder. */
static int make_zone_folders(const struct plan *zone, struct err *err)
{
    bool on_host = !plan_traits(zone)->private_root;
    struct grant grant;
    int rc = 0;
    PLAN_EACH (zone, grant)
        if (rc == 0 && grant.kind == GRANT_PRIVATE &&
            mkdir(grant.path, zone->settings.switch_user ? 0711 : 0700) < 0)
            rc = err_sys(err, "make %s", grant.path);
    PLAN_EACH (zone, grant) {
        if (rc == 0 && on_host && grant.kind == GRANT_FILE)
            rc = root_write_file(AT_FDCWD, grant.path, grant.data, 0555, err);
        if (rc == 0 && on_host && grant.kind == GRANT_LINK &&
            symlink(grant.data.data, grant.path) < 0)
            rc = err_sys(err, "make %s", grant.path);
    }
    return rc;
}

/* Root may take mounts from the host as it is. Anyone else needs a namespace to do it in. */
static int gain_mount_rights(struct keeper *keeper, struct err *err)
{
    const struct plan_settings *settings = &keeper->zone.settings;
    if (settings->switch_user)
        return setgroups(0, NULL) < 0 ? err_sys(err, "leave our groups") : 0;
    if (!plan_traits(&keeper->zone)->private_root)
        return 0;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return err_sys(err, "make a user namespace");
    return process_map_ids(keeper->proc_fd, "self", settings->uid, settings->uid, settings->gid,
                           settings->gid, err);
}

static int take_tree(const struct plan_settings *settings, const struct grant *grant,
                     struct err *err)
{
    bool writable = grant_is_box_tree(grant->kind);
    unsigned attributes = TREE_NOSUID | (writable ? 0 : TREE_READ_ONLY) |
                          (grant->kind == GRANT_DEVICE ? TREE_NOEXEC : TREE_NODEV) |
                          (writable && !settings->exec_workspace ? TREE_NOEXEC : 0);
    const char *source = grant->kind == GRANT_STAND_IN ? grant->data.data : grant->path;
    AUTO_FD tree = mount_copy(AT_FDCWD, source, attributes, err);
    bool mapped =
        settings->switch_user && (grant->kind == GRANT_DATA || grant->kind == GRANT_WRITE);
    int rc = tree >= 0 && mapped ? mount_map_owner(tree, settings, err) : 0;
    return rc < 0 ? err_wrap(err, rc, "%s", source) : fd_take(&tree);
}

/* Of an overlay, the tree is the lower layer. */
static int take_box_tree(struct order *order, const struct grant *grant, struct err *err)
{
    const struct plan_settings *settings = &order->plan.settings;
    if (grant->kind != GRANT_OVERLAY)
        return take_tree(settings, grant, err);
    int store = take_tree(settings, &(struct grant){GRANT_WRITE, grant->data.data}, err);
    order->fds[FD_STORE] = store;
    return store < 0 ? store : take_tree(settings, &(struct grant){GRANT_DATA, grant->path}, err);
}

static int fork_builder(struct keeper *keeper, const int *trees, size_t count, struct err *err)
{
    const struct plan_settings *settings = &keeper->zone.settings;
    bool private_root = plan_traits(&keeper->zone)->private_root;
    bool own_user = private_root && settings->switch_user;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(err, "make a socket pair");
    keeper->builder_fd = pair[0];
    AUTO_FD theirs = pair[1];
    keeper->builder = process_clone((private_root ? CLONE_NEWPID | CLONE_NEWNS : 0) |
                                    (own_user ? CLONE_NEWUSER : 0));
    if (keeper->builder < 0)
        return err_sys(err, "make the zone's %s", private_root ? "namespaces" : "process");
    if (keeper->builder == 0) {
        close(ENGINE_FD);
        close(keeper->builder_fd);
        builder_main(&keeper->zone, trees, count, keeper->proc_fd, theirs);
    }
    char name[16];
    snprintf(name, sizeof name, "%d", keeper->builder);
    int rc = own_user ? process_map_ids(keeper->proc_fd, name, settings->uid, settings->uid,
                                        settings->gid, settings->gid, err)
                      : 0;
    return rc == 0 && write(keeper->builder_fd, "", 1) < 0 ? err_sys(err, "start the builder") : rc;
}

static int start_builder(struct keeper *keeper, struct err *err)
{
    AUTO_FREE int *trees = NULL;
    size_t count = 0;
    int rc = 0;
    struct grant grant;
    PLAN_EACH (&keeper->zone, grant) {
        if (rc < 0 || !plan_traits(&keeper->zone)->private_root || !grant_is_zone_tree(grant.kind))
            continue;
        trees = mem_resize(trees, count + 1, sizeof *trees);
        rc = trees[count++] = take_tree(&keeper->zone.settings, &grant, err);
    }
    if (rc >= 0)
        rc = fork_builder(keeper, trees, count, err);
    fd_close_each(trees, count);
    return rc;
}

/* A real-time process escapes the CPU quota, and could keep its own watchdog from running. */
static int give_up_priority(struct err *err)
{
    const struct rlimit none = {0, 0};
    int policy = sched_getscheduler(0);
    if (((policy == SCHED_FIFO || policy == SCHED_RR) &&
         sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}) < 0) ||
        setrlimit(RLIMIT_RTPRIO, &none) < 0 || setrlimit(RLIMIT_NICE, &none) < 0)
        return err_sys(err, "give up real-time priority");
    return 0;
}

static int open_zone(struct keeper *keeper, struct err *err)
{
    umask(022);
    if (chdir("/") < 0 || (keeper->proc_fd = open("/proc", O_PATH | O_CLOEXEC)) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_NAME, "fumehood", 0, 0, 0) < 0)
        return err_sys(err, "set up the keeper");
    int rc = give_up_priority(err);
    if (rc == 0)
        rc = make_zone_folders(&keeper->zone, err);
    if (rc == 0)
        rc = gain_mount_rights(keeper, err);
    if (rc == 0 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        rc = err_sys(err, "become undumpable");
    return rc < 0 ? rc : start_builder(keeper, err);
}

static int make_private(const struct plan_settings *settings, const char *path, struct err *err)
{
    AUTO_FREE char *parent = path_parent(path);
    if ((mkdir(parent, 0711) < 0 && errno != EEXIST) || mkdir(path, 0700) < 0 ||
        (settings->switch_user && chown(path, settings->uid, settings->gid) < 0))
        return err_sys(err, "make %s", path);
    return 0;
}

static int equip(struct keeper *keeper, struct order *order, struct err *err)
{
    const struct plan_settings *settings = &order->plan.settings;
    int *tree = &order->fds[FD_TREES];
    struct grant grant;
    PLAN_EACH (&order->plan, grant) {
        if (!grant_is_box_tree(grant.kind))
            continue;
        if (tree == order->fds + ORDER_FDS)
            return err_set(err, -E2BIG, "more than %d paths are writable", ORDER_TREES_MAX);
        int rc = grant.kind == GRANT_PRIVATE ? make_private(settings, grant.path, err) : 0;
        if (rc == 0 && plan_traits(&order->plan)->private_root)
            rc = *tree = take_box_tree(order, &grant, err);
        if (rc < 0)
            return rc;
        tree++;
    }
    if (order->kind == ORDER_TEMPLATE)
        return 0;
    return cgroup_stock_take(&keeper->cgroups, plan_find(&order->plan, GRANT_NAME).path, settings,
                             &order->fds[FD_JOIN], &order->fds[FD_COUNTERS], err);
}

static void drop(struct keeper *keeper, const struct order *order)
{
    if (order->kind == ORDER_SWEEP)
        order_send(keeper->builder_fd, order, NULL);
    cgroup_stock_give_back(&keeper->cgroups, plan_find(&order->plan, GRANT_NAME).path);
    /* A box's private folders share a parent, which is the box's own too. */
    const char *folder = plan_find(&order->plan, GRANT_PRIVATE).path;
    AUTO_FREE char *parent = folder ? path_parent(folder) : NULL;
    if (parent)
        fd_remove_tree(AT_FDCWD, parent);
}

static bool serve_order(struct keeper *keeper)
{
    AUTO_ORDER order = order_new(ORDER_BOX);
    if (order_receive(ENGINE_FD, &order) < 0)
        return false;
    if (order.kind == ORDER_DROP || order.kind == ORDER_SWEEP) {
        drop(keeper, &order);
        return true;
    }
    struct err err = keeper->why;
    int rc = keeper->failure ? keeper->failure : equip(keeper, &order, &err);
    if (rc == 0)
        rc = order_send(keeper->builder_fd, &order, &err);
    if (rc < 0)
        report_failure(order.fds[FD_CONTROL], rc, &err);
    return true;
}

static void serve(struct keeper *keeper)
{
    /* The builder never speaks, so any news from it is its death. */
    struct pollfd fds[] = {{ENGINE_FD, POLLIN},
                           {keeper->failure ? -1 : keeper->builder_fd, POLLIN}};
    for (int sweeps_left = RETRIES;;) {
        bool tidy = cgroup_stock_tidy(&keeper->cgroups);
        int ready = poll(fds, COUNT_OF(fds), !sweeps_left && tidy ? -1 : RETRY_MS / 2);
        if (ready < 0 || fds[1].revents || (fds[0].revents && !serve_order(keeper)))
            return;
        if (!ready && sweeps_left)
            sweeps_left = litter_sweep(&keeper->zone) ? 0 : sweeps_left - 1;
    }
}

void keeper_main(void)
{
    struct keeper keeper = {.proc_fd = -1, .builder_fd = -1};
    if (read_plan(&keeper) < 0)
        _exit(1);
    keeper.failure = open_zone(&keeper, &keeper.why);
    serve(&keeper);

    close(ENGINE_FD);
    if (keeper.builder > 0) {
        kill(keeper.builder, SIGKILL);
        waitpid(keeper.builder, NULL, 0);
    }
    tree_kill_descendants(keeper.proc_fd);
    for (int tries = 0; !litter_remove(&keeper.zone) && tries < RETRIES; tries++)
        poll(NULL, 0, RETRY_MS);
    _exit(0);
}
