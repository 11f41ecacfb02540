#include "sandbox/limits/mappings.h"

#include "base/fd.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

/* The mappings of all processes together. Reading more would delay the watchdog's next look. */
enum { MAPS_LINES_MAX = 50000 };

struct inodes {
    uint64_t *items;
    size_t count;
    size_t lines;
    bool incomplete;
};

static void add_if_shared_anonymous(struct inodes *found, const char *line)
{
    char permissions[5], inode[24];
    int name = 0;
    found->incomplete = ++found->lines == MAPS_LINES_MAX;
    if (sscanf(line, "%*s %4s %*s %*s %23s %n", permissions, inode, &name) == 2 &&
        permissions[3] == 's' &&
        (text_starts(line + name, "/dev/zero") || text_starts(line + name, "[anon_shmem")))
        found->items[found->count++] = strtoull(inode, NULL, 10);
}

/* Returns false if the thread has no memory, as when it has ended. */
static bool scan_thread(int tasks_fd, const char *thread, struct inodes *found)
{
    char name[NAME_MAX + 8];
    snprintf(name, sizeof name, "%s/maps", thread);
    AUTO_FD fd = openat(tasks_fd, name, O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps) {
        found->incomplete |= errno != ENOENT && errno != ESRCH;
        return false;
    }
    fd_take(&fd);
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool any = false;
    for (; !found->incomplete && getline(&line, &capacity, maps) > 0; any = true)
        add_if_shared_anonymous(found, line);
    fclose(maps);
    return any;
}

/* The first thread may have ended while the others go on. */
static void scan_process(const struct tree *tree, pid_t pid, struct inodes *found)
{
    char name[32];
    snprintf(name, sizeof name, "%d/task", pid);
    AUTO_DIR tasks = fd_open_dir(tree->proc_fd, name);
    for (struct dirent *task; tasks && (task = fd_next_entry(tasks));)
        if (scan_thread(dirfd(tasks), task->d_name, found))
            return;
}

static int compare_inodes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

size_t mappings_count_shared(const struct tree *tree, const struct tree_list *members)
{
    AUTO_FREE uint64_t *items = mem_resize(NULL, MAPS_LINES_MAX, sizeof *items);
    struct inodes found = {.items = items};
    for (size_t i = 0; i < members->count && !found.incomplete; i++)
        scan_process(tree, members->pids[i], &found);
    qsort(items, found.count, sizeof *items, compare_inodes);
    size_t distinct = 0;
    for (size_t i = 0; i < found.count; i++)
        distinct += i == 0 || items[i] != items[i - 1];
    return found.incomplete ? SIZE_MAX : distinct;
}
