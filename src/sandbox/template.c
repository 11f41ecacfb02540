#include "sandbox/template.h"

#include "base/fd.h"
#include "sandbox/confine.h"
#include "sandbox/init.h"
#include "sandbox/process.h"
#include "sandbox/syscalls.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A fork, and the init that wants to hear of its end. */
struct fork {
    pid_t pid;
    int link;
};

struct forks {
    struct fork *items;
    size_t count;
};

/* Memory that is mapped shared stays shared across fork(), and would join one run to the next. */
static int check_nothing_shared(struct err *err)
{
    AUTO_BUF maps = buf_with_max(16 * MIB);
    int rc = fd_read_file(AT_FDCWD, "/proc/self/maps", &maps);
    if (rc < 0 && rc != -ENOENT) /* a private root may have no /proc */
        return err_set(err, rc, "read the template's mappings: %s", strerror(-rc));
    for (const char *line = buf_text(&maps); (line = strchr(line, ' '));
         line = strchrnul(line, '\n')) {
        bool is_deleted = memmem(line, strcspn(line, "\n"), "(deleted)", strlen("(deleted)"));
        if (strlen(line) > 4 && line[4] == 's' && (line[2] == 'w' || is_deleted))
            return err_set(err, -EBUSY, "a preloaded package holds shared memory");
    }
    return 0;
}

static void reap(struct forks *forks, int children_fd)
{
    process_clear_watch(children_fd);
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        for (size_t i = 0; i < forks->count; i++) {
            if (forks->items[i].pid != pid)
                continue;
            struct report report = init_exit_report(status, &usage);
            report_send(forks->items[i].link, &report, NULL, 0);
            fd_close(&forks->items[i].link);
            forks->items[i] = forks->items[--forks->count];
            break;
        }
    }
}

/* Returns true in the new process, once it is confined. */
static bool fork_into(struct order *order, const struct fork_hooks *hooks, struct forks *forks)
{
    bool has_init = plan_traits(&order->plan)->own_processes;
    struct err err;
    hooks->before();
    /* The C library's fork(), so that the handlers of every loaded library run. */
    pid_t pid = has_init && setns(order->fds[FD_NAMESPACES], CLONE_NEWPID) < 0 ? -1 : fork();
    if (pid == 0) {
        if (has_init)
            confine(order, SYSCALLS_SEAL);
        else
            init_as_subreaper(order);
        hooks->in_child();
        return true;
    }
    if (pid < 0) {
        int rc = err_sys(&err, "fork the template");
        report_failure(order->fds[has_init ? FD_LINK : FD_CONTROL], rc, &err);
    } else {
        forks->items = mem_resize(forks->items, forks->count + 1, sizeof *forks->items);
        forks->items[forks->count++] = (struct fork){pid, fd_take(&order->fds[FD_LINK])};
    }
    hooks->in_parent();
    return false;
}

int template_serve(const struct fork_hooks *hooks, struct err *err)
{
    int rc = check_nothing_shared(err);
    if (rc < 0)
        return rc;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(err, "become undumpable");
    struct pollfd fds[] = {{TEMPLATE_FD, POLLIN}, {process_watch_children(err), POLLIN}};
    if (fds[1].fd < 0)
        return fds[1].fd;

    struct forks forks = {0};
    while (rc == 0 && (fds[0].fd >= 0 || forks.count)) {
        if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0) {
            rc = err_sys(err, "wait for orders");
            break;
        }
        if (fds[1].revents)
            reap(&forks, fds[1].fd);
        if (!fds[0].revents)
            continue;
        AUTO_ORDER order = order_new(ORDER_BOX);
        if (order_receive(TEMPLATE_FD, &order) < 0)
            fd_close(&fds[0].fd);
        else
            rc = fork_into(&order, hooks, &forks);
        if (order.plan.grants.len) /* later forks inherit our heap */
            explicit_bzero(order.plan.grants.data, order.plan.grants.len);
    }
    free(forks.items);
    return rc;
}
