/* imitate TRAIT... -- COMMAND...: runs a command as if on another kind of host.
 *
 * Traits apply in order, to this process and its descendants alone. */
#include "base/fd.h"
#include "sandbox/process.h"

#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOUNT_CALLS                                                                                \
    "mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr"

enum { ORDINARY_ID = 54321, WAIT_KILLABLE_RECV = 1 << 5 };

static scmp_filter_ctx new_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        errx(1, "start a filter");
    return filter;
}

static void refuse(scmp_filter_ctx filter, int code, const char *calls)
{
    char name[64];
    for (int used; sscanf(calls, "%63s%n", name, &used) == 1; calls += used)
        if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), seccomp_syscall_resolve_name(name), 0))
            errx(1, "refuse %s", name);
}

static void refuse_flag(scmp_filter_ctx filter, int code, int call, unsigned argument,
                        uint64_t flag)
{
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), call, 1,
                         SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, flag, flag)))
        errx(1, "refuse a flag");
}

static void load(scmp_filter_ctx filter)
{
    /* Container engines do not set no_new_privs, so neither do we where we have the choice. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP,
                     !process_has_capabilities(CAPABILITY(CAP_SYS_ADMIN)));
    if (seccomp_load(filter))
        errx(1, "load a filter");
    seccomp_release(filter);
}

static void enter_private_mounts(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWNS) < 0) {
        AUTO_FD proc = open("/proc", O_PATH | O_CLOEXEC);
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
            process_map_ids(proc, "self", uid, uid, gid, gid, NULL) < 0)
            err(1, "make a mount namespace");
    }
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        err(1, "make the mounts private");
}

static void no_cgroups(void)
{
    enter_private_mounts();
    if (mount("none", "/sys/fs/cgroup", "tmpfs", MS_RDONLY, NULL) < 0)
        err(1, "cover /sys/fs/cgroup");
}

/* With any part of /proc covered, as in a container, a user namespace is refused a new one. */
static void masked_proc(void)
{
    enter_private_mounts();
    if (mount("/dev/null", "/proc/version", NULL, MS_BIND, NULL) < 0)
        err(1, "cover /proc/version");
}

static void ordinary_user(void)
{
    if (geteuid() == 0 &&
        (setgroups(0, NULL) < 0 || setresgid(ORDINARY_ID, ORDINARY_ID, ORDINARY_ID) < 0 ||
         setresuid(ORDINARY_ID, ORDINARY_ID, ORDINARY_ID) < 0))
        err(1, "become an ordinary user");
}

/* Docker's default profile is an allowlist; these are what it leaves out and we might call. */
static void docker(void)
{
    static const int namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                     CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    const uint64_t kept =
        CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) |
        CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SETGID) |
        CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETPCAP) | CAPABILITY(CAP_NET_BIND_SERVICE) |
        CAPABILITY(CAP_NET_RAW) | CAPABILITY(CAP_SYS_CHROOT) | CAPABILITY(CAP_MKNOD) |
        CAPABILITY(CAP_AUDIT_WRITE) | CAPABILITY(CAP_SETFCAP);
    scmp_filter_ctx filter = new_filter();
    refuse(filter, EPERM,
           MOUNT_CALLS " unshare setns sethostname setdomainname pidfd_getfd kcmp process_madvise "
                       "bpf perf_event_open userfaultfd add_key keyctl request_key io_uring_setup "
                       "open_by_handle_at fanotify_init mbind get_mempolicy set_mempolicy");
    refuse(filter, ENOSYS, "clone3");
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        refuse_flag(filter, EPERM, SCMP_SYS(clone), 0, (uint64_t)namespaces[i]);
    load(filter);
    for (int capability = 0; geteuid() == 0 && capability <= CAP_LAST_CAP; capability++)
        if (!(kept & CAPABILITY(capability)) && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0 &&
            errno != EINVAL)
            err(1, "drop a capability");
}

/* Ubuntu's AppArmor policy grants the user namespace, and then no capability works in it. */
static void ubuntu(void)
{
    scmp_filter_ctx filter = new_filter();
    refuse(filter, EPERM, MOUNT_CALLS " setns sethostname");
    load(filter);
}

static void no_landlock(void)
{
    scmp_filter_ctx filter = new_filter();
    refuse(filter, ENOSYS, "landlock_create_ruleset landlock_add_rule landlock_restrict_self");
    load(filter);
}

static void no_seccomp(void)
{
    scmp_filter_ctx filter = new_filter();
    refuse(filter, ENOSYS, "seccomp");
    load(filter);
}

/* Before Linux 5.19, any signal interrupts a call that waits for the broker. */
static void old_seccomp(void)
{
    scmp_filter_ctx filter = new_filter();
    refuse_flag(filter, EINVAL, SCMP_SYS(seccomp), 1, WAIT_KILLABLE_RECV);
    load(filter);
}

/* As systemd's RestrictAddressFamilies does. */
static void no_netlink(void)
{
    scmp_filter_ctx filter = new_filter();
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                         SCMP_A0(SCMP_CMP_EQ, AF_NETLINK)))
        errx(1, "refuse netlink");
    load(filter);
}

/* As WSL2 does with mirrored networking. The listener is left open, for every descendant to have
 * among its filters, in a process that ends with the command. */
static void hold_listener(void)
{
    scmp_filter_ctx filter = new_filter();
    if (seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(acct), 0))
        errx(1, "ask for notifications");
    load(filter);
    pid_t command = fork();
    int status;
    if (command == 0)
        return;
    if (command < 0 || waitpid(command, &status, 0) < 0)
        err(1, "start the command");
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* uname() then says 2.6, and so less than any version that we ask about. */
static void old_release(void)
{
    if (personality(UNAME26) < 0)
        err(1, "change the kernel's release");
}

static const struct {
    const char *name;
    void (*apply)(void);
} traits[] = {
    {"no-cgroups", no_cgroups},  {"masked-proc", masked_proc}, {"user", ordinary_user},
    {"docker", docker},          {"ubuntu", ubuntu},           {"no-landlock", no_landlock},
    {"no-seccomp", no_seccomp},  {"old-seccomp", old_seccomp}, {"no-netlink", no_netlink},
    {"listener", hold_listener}, {"old-release", old_release},
};

static void apply(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        if (strcmp(name, traits[i].name) == 0) {
            traits[i].apply();
            return;
        }
    errx(2, "unknown trait %s", name);
}

int main(int argc, char **argv)
{
    int at = 1;
    while (at < argc && strcmp(argv[at], "--") != 0)
        apply(argv[at++]);
    if (at + 1 >= argc)
        errx(2, "usage: imitate TRAIT... -- COMMAND...");
    execvp(argv[at + 1], argv + at + 1);
    err(127, "%s", argv[at + 1]);
}
