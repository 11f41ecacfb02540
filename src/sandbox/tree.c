#include "sandbox/tree.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The kernel's ceiling on pids. */
#define MEMBERS_MAX (4 * 1024 * 1024)

void tree_list_add(struct tree_list *list, pid_t pid)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : 32;
        list->pids = mem_resize(list->pids, list->capacity, sizeof(pid_t));
    }
    list->pids[list->count++] = pid;
}

void tree_list_free(struct tree_list *list)
{
    free(list->pids);
    *list = (struct tree_list){0};
}

/* Any other failure means that the process has ended. */
static void note_failure(struct tree_list *list, int code)
{
    if (code == -EMFILE || code == -ENFILE || code == -ENOMEM)
        list->error = code;
}

void tree_add_children(const struct tree *tree, pid_t parent, struct tree_list *list)
{
    char path[NAME_MAX + 16];
    snprintf(path, sizeof path, "%d/task", parent);
    AUTO_DIR tasks = fd_open_dir(tree->proc_fd, path);
    note_failure(list, tasks ? 0 : -errno);
    for (struct dirent *task; tasks && (task = fd_next_entry(tasks));) {
        AUTO_BUF children = buf_with_max(8 * (size_t)MEMBERS_MAX);
        snprintf(path, sizeof path, "%s/children", task->d_name);
        note_failure(list, fd_read_file(dirfd(tasks), path, &children));
        char *end;
        long pid;
        for (const char *at = buf_text(&children); (pid = strtol(at, &end, 10)) > 0; at = end)
            tree_list_add(list, (pid_t)pid);
    }
}

static void add_all_but_init(const struct tree *tree, struct tree_list *list)
{
    AUTO_DIR proc = fd_open_dir(tree->proc_fd, ".");
    list->error = proc ? 0 : -errno;
    for (struct dirent *entry; proc && (entry = fd_next_entry(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1)
            tree_list_add(list, pid);
    }
}

void tree_list(const struct tree *tree, struct tree_list *list)
{
    list->count = 0;
    list->error = 0;
    if (tree->own_proc) {
        add_all_but_init(tree, list);
        return;
    }
    if (tree->adopted)
        tree_list_add(list, tree->adopted);
    tree_add_children(tree, tree->init, list);
    for (size_t i = 0; i < list->count && i < MEMBERS_MAX; i++)
        tree_add_children(tree, list->pids[i], list);
}

struct tree_stat tree_stat(int proc_fd, pid_t pid)
{
    enum {
        STATE = 3,
        PARENT,
        MINOR = 10,
        CHILDREN_MINOR,
        MAJOR,
        CHILDREN_MAJOR,
        USER,
        SYSTEM,
        CHILDREN_USER,
        CHILDREN_SYSTEM,
        THREADS = 20
    };
    char path[32], text[1024];
    snprintf(path, sizeof path, "%d/stat", pid);
    fd_read_text_at(proc_fd, path, text, sizeof text);
    /* Numbered as in proc(5). The name before them is the run's to choose, brackets and all. */
    uint64_t fields[THREADS + 1] = {0}, tick_us = 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    const char *field = strrchr(text, ')');
    bool is_zombie = field && strncmp(field, ") Z", 3) == 0;
    for (int i = STATE; i <= THREADS && field && (field = strchr(field + 1, ' ')); i++)
        fields[i] = strtoull(field, NULL, 10);
    return (struct tree_stat){
        .parent = (pid_t)fields[PARENT],
        .threads = fields[THREADS],
        .cpu_us = (fields[USER] + fields[SYSTEM]) * tick_us,
        .children_us = (fields[CHILDREN_USER] + fields[CHILDREN_SYSTEM]) * tick_us,
        .system_us = (fields[SYSTEM] + fields[CHILDREN_SYSTEM]) * tick_us,
        .faults = fields[MINOR] + fields[CHILDREN_MINOR] + fields[MAJOR] + fields[CHILDREN_MAJOR],
        .is_alive = fields[THREADS] > is_zombie,
    };
}

/* Its number in the innermost pid namespace, which is ours. */
static pid_t inner_pid(const struct tree *tree, pid_t pid)
{
    char path[32];
    AUTO_BUF status = buf_with_max(MIB);
    snprintf(path, sizeof path, "%d/status", pid);
    fd_read_file(tree->proc_fd, path, &status);
    const char *line = strstr(buf_text(&status), "\nNSpid:");
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

uint64_t tree_cpu_ns(const struct tree *tree, pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (tree->init != getpid())
        pid = inner_pid(tree, pid);
    if (!pid || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t tree_time_us(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

/* Follows parents until one is the tree's own, and returns that; or else the last that it saw. */
static pid_t topmost(const struct tree *tree, pid_t pid, bool *is_member)
{
    *is_member = false;
    for (size_t depth = 0; pid > 0 && depth < MEMBERS_MAX; depth++) {
        pid_t parent = pid == tree->adopted ? 0 : tree_stat(tree->proc_fd, pid).parent;
        *is_member = pid == tree->adopted || parent == tree->init;
        if (*is_member || parent <= 0)
            break;
        pid = parent;
    }
    return pid;
}

bool tree_has(const struct tree *tree, pid_t pid)
{
    enum { WALKS_MAX = 4 };
    if (tree->own_proc)
        return pid > 1;
    /* An ancestor that ends during a walk cuts it short. Its children have a new parent by then. */
    bool is_member = false;
    for (pid_t walks = 0, top = 0, before = -1; !is_member && top != before && walks < WALKS_MAX;
         walks++) {
        before = top;
        top = topmost(tree, pid, &is_member);
    }
    return is_member;
}

void tree_kill_children(const struct tree *tree)
{
    CLEANUP(tree_list_free) struct tree_list list = {0};
    /* Until they are reaped, their pids are not reused, and newcomers join at the list's end. */
    for (size_t killed = 0;; killed = list.count) {
        list.count = 0;
        tree_add_children(tree, tree->init, &list);
        if (list.count <= killed)
            return;
        for (size_t i = list.count; i > killed; i--)
            kill(list.pids[i - 1], SIGKILL);
    }
}

size_t tree_signal(const struct tree *tree, int signal)
{
    CLEANUP(tree_list_free) struct tree_list list = {0};
    tree_list(tree, &list);
    for (size_t i = 0; i < list.count; i++) {
        /* A /proc folder is a handle on one process: a reused pid can't take its signal. */
        char name[16];
        snprintf(name, sizeof name, "%d", list.pids[i]);
        AUTO_FD process = openat(tree->proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (process >= 0 && tree_has(tree, list.pids[i]))
            syscall(SYS_pidfd_send_signal, process, signal, NULL, 0);
    }
    return list.count;
}

void tree_kill_descendants(int proc_fd)
{
    struct tree ours = {.proc_fd = proc_fd, .init = getpid()};
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;)
        if (!reaped && tree_signal(&ours, SIGKILL))
            waitpid(-1, NULL, __WALL);
}
