#include "sandbox/host.h"

#include "base/fd.h"
#include "base/path.h"
#include "sandbox/keeper.h"
#include "sandbox/landlock.h"
#include "sandbox/litter.h"
#include "sandbox/order.h"
#include "sandbox/process.h"
#include "sandbox/syscalls.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

/* Above the ranges that distributions and systemd hand out, and within a container's 65536. */
#define SPARE_ID 65530

static bool kernel_is_at_least(long major, long minor)
{
    struct utsname system;
    if (uname(&system) < 0)
        return false;
    char *rest;
    long found = strtol(system.release, &rest, 10);
    return found > major || (found == major && *rest && strtol(rest + 1, NULL, 10) >= minor);
}

void host_probe(struct host *host)
{
    cpu_set_t cpus;
    *host = (struct host){
        .landlock_abi = landlock_abi(),
        .uid = geteuid(),
        .gid = getegid(),
        .umask = umask(022),
        .cpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus)
                                                              : CPU_SETSIZE,
        .can_broker = !syscalls_listener_is_taken(),
        .counts_tasks = kernel_is_at_least(5, 14),
    };
    umask(host->umask);
    host->can_switch_user =
        host->uid == 0 &&
        process_has_capabilities(CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETGID) |
                                 CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_KILL) |
                                 CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER));
    host->can_mount = host->can_switch_user && process_has_capabilities(CAPABILITY(CAP_SYS_ADMIN));
    cgroup_find(&host->cgroups);
}

/* The file itself: a static binary can load no name-service module. */
bool host_find_account(const char *name, struct account *account)
{
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    bool is_number = *name >= '0' && *name <= '9' && !*end && number < UINT32_MAX;
    *account = (struct account){(uid_t)number, (gid_t)number, "sandbox"};

    FILE *file = fopen("/etc/passwd", "re");
    struct passwd room, *entry = NULL;
    char strings[16 * KIB];
    while (file && fgetpwent_r(file, &room, strings, sizeof strings, &entry) == 0)
        if (is_number ? entry->pw_uid == number : strcmp(entry->pw_name, name) == 0)
            break;
    if (entry) {
        account->uid = entry->pw_uid;
        account->gid = entry->pw_gid;
        snprintf(account->name, sizeof account->name, "%s", entry->pw_name);
        snprintf(account->home, sizeof account->home, "%s", entry->pw_dir);
    }
    if (file)
        fclose(file);
    return entry || is_number;
}

static bool is_mapped(const char *map, unsigned long id)
{
    char text[4096];
    fd_read_text_at(AT_FDCWD, map, text, sizeof text);
    for (char *at = text; at[strspn(at, " \n")];) {
        unsigned long first = strtoul(at, &at, 10);
        (void)strtoul(at, &at, 10);
        unsigned long count = strtoul(at, &at, 10);
        if (!count || (id >= first && id - first < count))
            return count;
    }
    return false;
}

bool host_dedicated_account(struct account *account)
{
    if (!host_find_account(HOST_ACCOUNT, account) || account->uid == 0)
        *account = (struct account){SPARE_ID, SPARE_ID, "sandbox"};
    return is_mapped("/proc/self/uid_map", account->uid) &&
           is_mapped("/proc/self/gid_map", account->gid);
}

bool host_is_public(const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0 || !(info.st_mode & S_IROTH))
        return false;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *folder = mem_copy(path, (size_t)(slash - path));
        if (stat(folder, &info) < 0 || !(info.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static int try_box(int keeper, const struct plan *zone, struct err *err)
{
    AUTO_ORDER order = order_new(ORDER_BOX);
    order.plan.settings = zone->settings;
    plan_add(&order.plan, GRANT_NAME, plan_find(zone, GRANT_NAME).path);
    plan_add(&order.plan, GRANT_MEMORY, "/tmp");
    plan_add(&order.plan, GRANT_WORKSPACE, "/tmp");
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(err, "make a socket pair");
    AUTO_FD control = pair[0];
    order.fds[FD_CONTROL] = pair[1];
    for (int i = FD_STDIN; i <= FD_CHANNEL; i++)
        if ((order.fds[i] = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
            return err_sys(err, "open /dev/null");
    int rc = order_send(keeper, &order, err);
    order_free(&order);

    struct report report;
    int fds[READY_FDS];
    if (rc < 0)
        return rc;
    rc = report_receive(control, &report, fds, READY_FDS);
    if (rc == -EPIPE || rc == -ECONNRESET)
        return err_set(err, -EPERM, "the sandbox was killed while it was being set up");
    if (rc < 0)
        return err_set(err, rc, "hear from the sandbox: %s", strerror(-rc));
    fd_close_each(fds, READY_FDS);
    return report.kind == REPORT_READY
               ? 0
               : err_set(err, report.value < 0 ? report.value : -EPERM, "%s", report.text);
}

int host_try_namespaces(const struct plan_settings *settings, struct err *err)
{
    char name[LITTER_NAME_SIZE];
    litter_name(name);
    AUTO_PLAN zone = plan_new();
    zone.settings = *settings;
    zone.settings.memory_cgroup = zone.settings.pids_cgroup = zone.settings.cpu_cgroup = false;
    zone.settings.level = LEVEL_NAMESPACES;
    plan_add(&zone, GRANT_NAME, name);
    plan_add(&zone, GRANT_DEVICE, "/dev/null");
    plan_add(&zone, GRANT_DIR, "/dev/pts");
    plan_add(&zone, GRANT_DIR, "/proc");
    plan_add(&zone, GRANT_DIR, "/tmp");

    int keeper;
    pid_t pid;
    int rc = keeper_start(&keeper, &pid, err);
    if (rc < 0)
        return rc;
    if ((rc = keeper_brief(keeper, &zone, err)) == 0)
        rc = try_box(keeper, &zone, err);
    close(keeper);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return rc;
}
