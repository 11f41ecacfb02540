#include "pool/offspring.h"

#include "base/fd.h"
#include "sandbox/tree.h"

#include <fcntl.h>

#define AUTO_LIST CLEANUP(tree_list_free) struct tree_list

/* Every pid here is the host's. */
struct offspring {
    struct tree tree;
    pid_t parent; /* 0 if it was not found */
    struct tree_list earlier;
    struct tree_list found;
};

struct offspring *offspring_new(struct meter *meter, pid_t parent)
{
    struct offspring *offspring = mem_alloc(sizeof *offspring);
    offspring->tree.proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    offspring->parent = meter_find_child(meter, parent);
    return offspring;
}

void offspring_free(struct offspring *offspring)
{
    if (!offspring)
        return;
    fd_close(&offspring->tree.proc_fd);
    tree_list_free(&offspring->earlier);
    tree_list_free(&offspring->found);
    free(offspring);
}

void offspring_begin(struct offspring *offspring)
{
    offspring->earlier.count = offspring->found.count = 0;
    tree_add_children(&offspring->tree, offspring->parent, &offspring->earlier);
}

static bool has(const struct tree_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->pids[i] == pid)
            return true;
    return false;
}

static void add_children(struct offspring *offspring, pid_t parent)
{
    struct tree_list *found = &offspring->found;
    AUTO_LIST children = {0};
    tree_add_children(&offspring->tree, parent, &children);
    for (size_t i = 0; i < children.count && found->count < OFFSPRING_MAX; i++)
        if (!has(&offspring->earlier, children.pids[i]) && !has(found, children.pids[i]))
            tree_list_add(found, children.pids[i]);
}

size_t offspring_find(struct offspring *offspring, pid_t pids[OFFSPRING_MAX])
{
    struct tree_list *found = &offspring->found;
    int proc = offspring->tree.proc_fd;
    add_children(offspring, offspring->parent);
    for (size_t i = 0; i < found->count; i++)
        add_children(offspring, found->pids[i]);
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++)
        if (tree_stat(proc, found->pids[i]).is_alive &&
            (pids[count] = meter_inner_pid(proc, found->pids[i])))
            found->pids[count++] = found->pids[i];
    return found->count = count;
}
