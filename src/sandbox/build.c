#include "sandbox/build.h"

#include "base/fd.h"
#include "sandbox/broker/requests.h"
#include "sandbox/confine.h"
#include "sandbox/init.h"
#include "sandbox/landlock.h"
#include "sandbox/launch.h"
#include "sandbox/overlay.h"
#include "sandbox/process.h"
#include "sandbox/root.h"
#include "sandbox/rules.h"
#include "sandbox/syscalls.h"
#include "sandbox/template.h"
#include "sandbox/unused_namespaces.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define HOST_NAME "sandbox"

struct build {
    const struct site *site;
    struct order *order;
    const struct plan_settings *settings;
    struct init init;
};

typedef int build_step(struct build *build, struct err *err);

static struct build build_new(const struct site *site, struct order *order)
{
    return (struct build){site, order, &order->plan.settings,
                          .init = {.order = order,
                                   .scratch_fd = -1,
                                   .upper_fd = -1,
                                   .proxy_fd = -1,
                                   .name_server_fd = -1,
                                   .use_fd = site->use_fd}};
}

static void take_steps(struct build *build, build_step *const *steps, size_t count)
{
    struct err err = {"a step of building gave no clear answer"};
    for (size_t i = 0; i < count; i++) {
        int rc = steps[i](build, &err);
        if (rc != 0) {
            report_failure(build->order->fds[FD_CONTROL], rc, &err);
            _exit(1);
        }
    }
}

static int leave_builder(struct build *build, struct err *err)
{
    int kept[ORDER_FDS + 2] = {build->site->host_proc_fd, build->site->use_fd};
    memcpy(kept + 2, build->order->fds, sizeof build->order->fds);
    return fd_close_others(kept, COUNT_OF(kept)) < 0 ? err_sys(err, "close descriptors") : 0;
}

static int map_user(struct build *build, struct err *err)
{
    /* The maps are the owner's to write only while it is dumpable; nothing else is in here yet. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return err_sys(err, "become dumpable");
    uid_t uid = build->settings->uid;
    gid_t gid = build->settings->gid;
    return process_map_ids(build->site->host_proc_fd, "self", uid, uid, gid, gid, err);
}

static int add_mounts(struct build *build, struct err *err)
{
    struct order *order = build->order;
    build->init.scratch_fd =
        root_furnish(build->site->zone, &order->plan, &order->fds[FD_TREES], err);
    return build->init.scratch_fd < 0 ? build->init.scratch_fd : 0;
}

static int add_overlay(struct build *build, struct err *err)
{
    const struct order *order = build->order;
    if (!plan_find(&order->plan, GRANT_OVERLAY).path)
        return 0;
    int upper = overlay_mount(&order->plan, build->init.scratch_fd, order->fds[FD_STORE], err);
    build->init.upper_fd = upper;
    return upper < 0 ? upper : 0;
}

static int add_guards(struct build *build, struct err *err)
{
    return guard_mounts_new(&build->order->plan, build->init.scratch_fd, &build->init.guards, err);
}

static int mount_proc(struct build *build, struct err *err)
{
    const struct site *site = build->site;
    struct tree *tree = &build->init.tree;
    if (!site->has_proc) {
        char name[16] = "";
        if (readlinkat(site->host_proc_fd, "self", name, sizeof name - 1) < 0 ||
            faccessat(site->host_proc_fd, "thread-self/children", F_OK, 0) < 0)
            return err_sys(err, "find child processes in /proc");
        *tree = (struct tree){.proc_fd = site->host_proc_fd, .init = (pid_t)strtol(name, NULL, 10)};
        return 0;
    }
    close(site->host_proc_fd);
    int rc = root_mount_proc("/proc", build->settings, err);
    if (rc < 0)
        return rc;
    *tree =
        (struct tree){.proc_fd = open("/proc", O_PATH | O_CLOEXEC), .own_proc = true, .init = 1};
    return tree->proc_fd < 0 ? err_sys(err, "open /proc") : 0;
}

static int set_up_network(struct build *build, struct err *err)
{
    if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
        return err_sys(err, "set the host name");
    int rc = build->site->use_fd < 0 ? namespace_start_loopback(err) : 0;
    if (rc < 0 || !build->settings->proxy_port)
        return rc;
    AUTO_FD fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {
        AF_INET, htons(build->settings->proxy_port), {htonl(INADDR_LOOPBACK)}};
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return err_sys(err, "listen for the proxy");
    build->init.proxy_fd = fd_take(&fd);
    return 0;
}

/* The broker answers there. Where it can't see the run's calls, no name would lead anywhere. */
static int open_name_server(struct build *build, struct err *err)
{
    if (!build->settings->proxy_port || !build->settings->can_broker || !build->site->has_proc)
        return 0;
    struct sockaddr_in address = {AF_INET, htons(NAME_SERVER_PORT), {htonl(INADDR_LOOPBACK)}};
    AUTO_FD fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return err_sys(err, "open the name server");
    /* With no address but 127.0.0.1, the C library takes IPv4 for unusable under AI_ADDRCONFIG. */
    struct ifreq second = {.ifr_name = "lo:1"};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    memcpy(&second.ifr_addr, &address, sizeof address);
    if (ioctl(fd, SIOCSIFADDR, &second) < 0)
        return err_sys(err, "give the loopback interface a second address");
    build->init.name_server_fd = fd_take(&fd);
    return 0;
}

static int make_ruleset(struct build *build, struct err *err)
{
    if (!build->settings->landlock)
        return 0;
    int ruleset = rules_for_run(build->site->zone, &build->order->plan, err);
    build->order->fds[FD_RULESET] = ruleset;
    return ruleset < 0 ? ruleset : 0;
}

static int prepare_init(struct build *build, struct err *err)
{
    return init_prepare(&build->init, err);
}

static int order_fork(struct build *build, struct err *err)
{
    /* Those that may be the zone's come before the user namespace, which leaves no right to them.
     */
    static const char *const namespaces[NAMESPACE_COUNT] = {
        "self/ns/pid", "self/ns/net", "self/ns/ipc", "self/ns/user", "self/ns/mnt", "self/ns/uts",
    };
    int *fds = build->order->fds;
    for (int i = 0; i < NAMESPACE_COUNT; i++)
        if ((fds[FD_NAMESPACES + i] =
                 openat(build->init.tree.proc_fd, namespaces[i], O_RDONLY | O_CLOEXEC)) < 0)
            return err_sys(err, "open %s", namespaces[i]);

    /* Only what confine() needs, and nothing that speaks for the init. */
    struct order request = order_new(ORDER_BOX);
    request.plan = build->order->plan;
    memcpy(&request.fds[FD_STDIN], &fds[FD_STDIN], (FD_COUNTERS - FD_STDIN) * sizeof(int));
    memcpy(&request.fds[FD_NAMESPACES], &fds[FD_NAMESPACES], NAMESPACE_COUNT * sizeof(int));
    request.fds[FD_TEMPLATE] = -1;
    return order_send(fds[FD_TEMPLATE], &request, err);
}

static int start_first_process(struct build *build, struct err *err)
{
    if (build->order->fds[FD_TEMPLATE] >= 0)
        return order_fork(build, err);
    if ((build->init.child = fork()) < 0)
        return err_sys(err, "fork the sandbox's first process");
    if (build->init.child)
        return 0;
    confine(build->order, SYSCALLS_BASE | SYSCALLS_SEAL);
    launch();
}

/* What it takes to see into the run's processes and folders, whatever their modes, and to keep its
 * guards standing. They count in the box's own user namespace alone. */
static int shed_capabilities(struct build *build, struct err *err)
{
    uint64_t sight = CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_SYS_PTRACE);
    uint64_t guarding = CAPABILITY(CAP_SYS_ADMIN) | CAPABILITY(CAP_DAC_OVERRIDE);
    return process_keep_capabilities(sight | (build->init.guards ? guarding : 0), err);
}

void build_in_namespaces(const struct site *site, struct order *order)
{
    static build_step *const steps[] = {
        leave_builder, map_user,     add_mounts,          add_overlay,
        add_guards,    mount_proc,   set_up_network,      open_name_server,
        make_ruleset,  prepare_init, start_first_process, shed_capabilities,
    };
    struct build build = build_new(site, order);
    take_steps(&build, steps, COUNT_OF(steps));
    init_serve(&build.init);
}

static int enter_parent_domain(struct build *build, struct err *err)
{
    AUTO_FD ruleset = rules_for_parent(build->site->zone, &build->order->plan, err);
    return ruleset < 0 ? ruleset : landlock_enter(ruleset, err);
}

static int load_base_filter(struct build *build, struct err *err)
{
    (void)build;
    return syscalls_load(SYSCALLS_BASE, NULL, err);
}

void build_under_landlock(const struct site *site, struct order *order)
{
    static build_step *const steps[] = {enter_parent_domain, load_base_filter};
    struct build build = build_new(site, order);
    take_steps(&build, steps, COUNT_OF(steps));
    init_as_subreaper(order);
    launch();
}

/* A template keeps one capability, in the zone's user namespace alone: it takes that to enter a
 * box's pid namespace. Its filter leaves it no other use. */
static int isolate_template(struct build *build, struct err *err)
{
    if (!level_traits(build->settings->level)->private_root)
        return enter_parent_domain(build, err);
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
        return err_sys(err, "make the template's namespaces");
    int rc = add_mounts(build, err);
    if (rc < 0 || (rc = process_keep_capabilities(CAPABILITY(CAP_SYS_ADMIN), err)) < 0)
        return rc;
    return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0) < 0
               ? err_sys(err, "keep the template's capability")
               : 0;
}

static int settle_template(struct build *build, struct err *err)
{
    static const int places[] = {0, 1, 2, MODULE_FD, TEMPLATE_FD, CHANNEL_FD};
    const int *fds = build->order->fds;
    /* Python notes at its start what kind of file each stream is, and a run's are pipes. */
    int streams[2];
    if (pipe2(streams, O_CLOEXEC) < 0)
        return err_sys(err, "make the template's streams");
    struct grant module = plan_find(build->site->zone, GRANT_MODULE);
    int module_fd = module.path ? fd_from_bytes(module.path, module.data) : streams[0];
    if (module_fd < 0)
        return err_set(err, module_fd, "hold %s in memory: %s", module.path, strerror(-module_fd));
    int kept[] = {streams[0], streams[1], streams[1], module_fd, fds[FD_TEMPLATE], fds[FD_CHANNEL]};
    int rc = confine_place_fds(kept, places, COUNT_OF(places), err);
    if (rc < 0)
        return rc;
    sigset_t none;
    sigemptyset(&none);
    if (chdir(plan_find(&build->order->plan, GRANT_WORKSPACE).path) < 0 ||
        sigprocmask(SIG_SETMASK, &none, NULL) < 0 || fd_close_others(places, COUNT_OF(places)) < 0)
        return err_sys(err, "settle the template");
    return confine_size_stack(&build->settings->limits, err);
}

void build_for_template(const struct site *site, struct order *order)
{
    static build_step *const steps[] = {isolate_template, load_base_filter, settle_template};
    struct build build = build_new(site, order);
    take_steps(&build, steps, COUNT_OF(steps));
    launch();
}
