/* The processes of one run, as its init sees them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/time.h>
#include <sys/types.h>

struct tree {
    int proc_fd;   /* a /proc; every pid here is a name in it */
    bool own_proc; /* it shows only the run and its init */
    pid_t init;    /* otherwise the run is the descendants of this process, */
    pid_t adopted; /* and this process, if not 0, with its descendants */
};

struct tree_list {
    pid_t *pids;
    size_t count;
    size_t capacity;
    int error; /* a negative errno, if we were short of the means to list them all */
};

struct tree_stat {
    pid_t parent;
    uint64_t threads;
    uint64_t cpu_us;
    uint64_t children_us; /* of those that it has waited for */
    uint64_t system_us;   /* its own and theirs, in the kernel */
    uint64_t faults;      /* its own and theirs */
    bool is_alive;        /* some thread of it has yet to end */
};

/* All zero if the process is gone. */
struct tree_stat tree_stat(int proc_fd, pid_t pid);
/* A process's own CPU time, exact but for its threads that are running now. 0 if it is gone. */
uint64_t tree_cpu_ns(const struct tree *tree, pid_t pid);
uint64_t tree_time_us(struct timeval time);
/* Replaces the list's contents. */
void tree_list(const struct tree *tree, struct tree_list *list);
void tree_list_add(struct tree_list *list, pid_t pid);
void tree_add_children(const struct tree *tree, pid_t parent, struct tree_list *list);
void tree_list_free(struct tree_list *list);
/* Is this process or thread the run's? To act on the answer, open a pidfd first. */
bool tree_has(const struct tree *tree, pid_t pid);
/* For the init itself. It catches a process that forks and exits in a loop, which stays ahead of
 * tree_signal(). */
void tree_kill_children(const struct tree *tree);
/* Signals every member once. Returns how many there were. */
size_t tree_signal(const struct tree *tree, int signal);
/* For a subreaper: returns when it has no descendant left. */
void tree_kill_descendants(int proc_fd);
