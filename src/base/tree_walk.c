#include "base/tree_walk.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define BATCH_MIN 64

struct open_folder {
    DIR *dir; /* NULL for the one above the top */
    struct strlist batch;
    size_t next;
    size_t path_len;
};

struct tree_walk {
    int above;
    size_t top_len; /* of the top's part in a path */
    struct buf path;
    size_t held; /* names, in all batches */
    unsigned depth;
    struct open_folder folders[TREE_WALK_DEPTH_MAX + 1];
};

struct tree_walk *tree_walk_new(int folder, const char *path)
{
    struct tree_walk *walk = mem_alloc(sizeof *walk);
    walk->above = folder;
    walk->top_len = strcmp(path, ".") == 0 ? 0 : strlen(path) + 1;
    walk->path = buf_with_max(strlen(path) + PATH_MAX + NAME_MAX);
    buf_add_text(&walk->path, path);
    strlist_add(&walk->folders[0].batch, path_name(path));
    return walk;
}

static void drop_batch(struct tree_walk *walk, struct open_folder *folder)
{
    walk->held -= folder->batch.count;
    strlist_free(&folder->batch);
    folder->next = 0;
}

void tree_walk_drop(struct tree_walk **walk)
{
    if (!*walk)
        return;
    for (unsigned i = 0; i <= (*walk)->depth; i++) {
        strlist_free(&(*walk)->folders[i].batch);
        fd_close_dir(&(*walk)->folders[i].dir);
    }
    fd_close(&(*walk)->above);
    buf_free(&(*walk)->path);
    free(mem_take(walk));
}

static int read_batch(struct tree_walk *walk, struct open_folder *folder)
{
    drop_batch(walk, folder);
    for (; walk->held < TREE_WALK_SORTED || folder->batch.count < BATCH_MIN; walk->held++) {
        errno = 0;
        const struct dirent *found = fd_next_entry(folder->dir);
        if (!found && errno && !folder->batch.count)
            return -errno;
        if (!found)
            break;
        strlist_add(&folder->batch, found->d_name);
    }
    strlist_sort(&folder->batch);
    return 0;
}

/* The last name that was taken from the innermost folder. */
static struct tree_entry current(struct tree_walk *walk)
{
    const struct open_folder *folder = &walk->folders[walk->depth];
    const char *name = folder->batch.items[folder->next - 1];
    if (walk->depth) {
        buf_truncate(&walk->path, folder->path_len);
        buf_printf(&walk->path, "%s%s", folder->path_len ? "/" : "", name);
    } else if (walk->top_len) {
        buf_truncate(&walk->path, walk->top_len - 1);
    }
    const char *path = walk->depth || walk->top_len ? walk->path.data : ".";
    return (struct tree_entry){walk->depth ? dirfd(folder->dir) : walk->above, name, path,
                               walk->depth ? path + walk->top_len : "", walk->depth};
}

static struct tree_entry leave(struct tree_walk *walk)
{
    struct open_folder *folder = &walk->folders[walk->depth--];
    drop_batch(walk, folder);
    fd_close_dir(&folder->dir);
    struct tree_entry entry = current(walk);
    entry.leaving = true;
    return entry;
}

int tree_walk_next(struct tree_walk *walk, struct tree_entry *entry)
{
    for (;;) {
        struct open_folder *folder = &walk->folders[walk->depth];
        if (folder->next == folder->batch.count && !walk->depth)
            return 0;
        int rc = folder->next == folder->batch.count ? read_batch(walk, folder) : 0;
        if (!folder->batch.count) {
            *entry = leave(walk);
            return rc < 0 ? rc : 1;
        }
        folder->next++;
        *entry = current(walk);
        if (statx(entry->folder, entry->name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS,
                  &entry->info) == 0)
            return 1;
        if (errno != ENOENT || !walk->depth)
            return -errno;
    }
}

int tree_walk_enter(struct tree_walk *walk)
{
    struct tree_entry entry = current(walk);
    if (walk->depth == TREE_WALK_DEPTH_MAX || strlen(entry.path) >= PATH_MAX)
        return -ENAMETOOLONG;
    DIR *dir = fd_open_dir(entry.folder, entry.name);
    if (!dir)
        return -errno;
    size_t path_len = walk->depth || walk->top_len ? walk->path.len : 0;
    walk->folders[++walk->depth] = (struct open_folder){dir, .path_len = path_len};
    return dirfd(dir);
}
