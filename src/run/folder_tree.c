#include "run/folder_tree.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* About 500,000 names. A folder pays for its whole path, which bounds the work on deep ones too. */
#define MEMORY_MAX (72 * MIB)
/* What malloc() and tsearch() add to an item. */
#define ITEM_OVERHEAD 48
#define WALK_NAMES_MAX 1000000
#define GAPS_KEPT 32

struct item {
    const char *name; /* first, so that a pointer to a name is a key */
    LIST_ENTRY(item) link;
    struct folder *folder; /* if it is one */
    struct file_stamp stamp;
    uint64_t walk; /* the last that saw it */
    char text[];
};

struct folder {
    void *by_name;
    LIST_HEAD(, item) items;
    STAILQ_ENTRY(folder) queue;
    bool known;    /* a name that is not among the items was not there */
    bool pristine; /* it has no items yet, and is as in the origin */
    char path[];
};

struct folder_tree {
    struct folder_tree_hooks hooks;
    struct folder *top;
    size_t bytes;
    struct buf path; /* for the hook */
    struct origin origin;
    bool recalling; /* a pristine folder is getting its items */

    uint64_t walk;
    size_t names_left;
    STAILQ_HEAD(, folder) unread;
    struct folder_survey survey;
    struct folder_gap gaps[GAPS_KEPT];
};

static const struct file_stamp absent = {.kind = STAMP_ABSENT};
static const struct file_stamp unknown = {.kind = STAMP_UNKNOWN};
static const struct file_stamp a_folder = {.kind = STAMP_FOLDER};

/* A file's owner can set any time, so this may wrap. */
static int64_t nanoseconds(struct statx_timestamp time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

struct file_stamp file_stamp_of(const struct statx *info)
{
    if (S_ISDIR(info->stx_mode))
        return a_folder;
    return (struct file_stamp){
        .inode = info->stx_ino,
        .size = info->stx_size,
        .modified = nanoseconds(info->stx_mtime),
        .changed = nanoseconds(info->stx_ctime),
        .kind = S_ISREG(info->stx_mode)   ? STAMP_FILE
                : S_ISLNK(info->stx_mode) ? STAMP_LINK
                                          : STAMP_OTHER,
        .has_other_names = info->stx_nlink > 1,
    };
}

bool folder_tree_ignores(const char *folder, const char *name)
{
    return strcmp(name, "__pycache__") == 0 || text_starts(name, WHOLE_FILE_PREFIX) ||
           (!folder[0] && strcmp(name, ".fumehood") == 0);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct item *find_item(const struct folder *folder, const char *name)
{
    struct item **found = tfind(&name, &folder->by_name, compare_names);
    return found ? *found : NULL;
}

static const char *path_of(struct folder_tree *tree, const struct folder *folder, const char *name)
{
    buf_truncate(&tree->path, 0);
    buf_add_text(&tree->path, folder->path);
    buf_add_text(&tree->path, folder->path[0] ? "/" : "");
    buf_add_text(&tree->path, name);
    return buf_text(&tree->path);
}

static size_t item_size(const char *name)
{
    return sizeof(struct item) + strlen(name) + 1;
}

static size_t folder_size(const char *path)
{
    return sizeof(struct folder) + strlen(path) + 1;
}

static struct folder *folder_new(struct folder_tree *tree, const char *path, bool known)
{
    struct folder *folder = mem_alloc(folder_size(path));
    memcpy(folder->path, path, strlen(path) + 1);
    folder->known = known;
    folder->pristine = tree->recalling;
    tree->bytes += folder_size(path);
    return folder;
}

static void tell(struct folder_tree *tree, const struct folder *folder, const char *name,
                 const struct file_stamp *before, const struct file_stamp *now)
{
    if (tree->hooks.differs && !tree->recalling)
        tree->hooks.differs(tree->hooks.context, path_of(tree, folder, name), before, now);
}

static void remove_item(struct folder_tree *tree, struct folder *folder, struct item *item);
static void recall(struct folder_tree *tree, struct folder *folder);

static void folder_free(struct folder_tree *tree, struct folder *folder)
{
    if (tree->hooks.differs)
        recall(tree, folder);
    for (struct item *item = LIST_FIRST(&folder->items), *next; item; item = next) {
        next = LIST_NEXT(item, link);
        remove_item(tree, folder, item);
    }
    tree->bytes -= folder_size(folder->path);
    free(folder);
}

static void remove_item(struct folder_tree *tree, struct folder *folder, struct item *item)
{
    tell(tree, folder, item->name, &item->stamp, &absent);
    if (item->folder)
        folder_free(tree, item->folder);
    tdelete(item, &folder->by_name, compare_names);
    LIST_REMOVE(item, link);
    tree->bytes -= item_size(item->name) + ITEM_OVERHEAD;
    free(item);
}

/* NULL if there is no memory left for it. */
static struct item *add_item(struct folder_tree *tree, struct folder *folder, const char *name)
{
    if (tree->bytes > MEMORY_MAX)
        return NULL;
    struct item *item = mem_alloc(item_size(name));
    item->name = memcpy(item->text, name, strlen(name) + 1);
    item->stamp = folder->known ? absent : unknown;
    if (!tsearch(item, &folder->by_name, compare_names))
        abort();
    LIST_INSERT_HEAD(&folder->items, item, link);
    tree->bytes += item_size(name) + ITEM_OVERHEAD;
    return item;
}

static void restamp(struct folder_tree *tree, const struct folder *folder, struct item *item,
                    const struct file_stamp *now)
{
    struct file_stamp before = item->stamp;
    item->stamp = *now;
    if (before.kind == now->kind && before.inode == now->inode && before.size == now->size &&
        before.modified == now->modified && before.changed == now->changed)
        return;
    tell(tree, folder, item->name, &before, now);
    if (item->folder)
        folder_free(tree, mem_take(&item->folder));
    if (now->kind == STAMP_FOLDER)
        item->folder =
            folder_new(tree, path_of(tree, folder, item->name), before.kind != STAMP_UNKNOWN);
}

static int read_stamp(int fd, const char *name, struct file_stamp *stamp)
{
    struct statx info;
    int rc = statx(fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &info);
    *stamp = rc == 0 ? file_stamp_of(&info) : absent;
    return rc < 0 && errno != ENOENT ? -errno : 0;
}

static bool fits(const struct folder *folder, const char *name)
{
    return strlen(folder->path) + 1 + strlen(name) < PATH_MAX;
}

/* -E2BIG ends the walk. With -ENOBUFS the name can't be kept, but those that are go on. */
static int visit(struct folder_tree *tree, struct folder *folder, int fd,
                 const struct dirent64 *found)
{
    const char *name = found->d_name;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return 0;
    if (!tree->names_left)
        return -E2BIG;
    tree->names_left--;
    tree->survey.names++;
    if (folder_tree_ignores(folder->path, name))
        return 0;
    if (!fits(folder, name))
        return -ENAMETOOLONG;
    if (tree->recalling && origin_hides(&tree->origin, path_of(tree, folder, name)))
        return 0;
    struct file_stamp now = a_folder;
    int rc = found->d_type == DT_DIR ? 0 : read_stamp(fd, name, &now);
    if (rc < 0 || now.kind == STAMP_ABSENT)
        return rc;
    struct item *item = find_item(folder, name);
    if (!item && !(item = add_item(tree, folder, name))) {
        tree->survey.names--;
        tell(tree, folder, name, &unknown, &now);
        return -ENOBUFS;
    }
    if (tree->recalling) {
        restamp(tree, folder, item, &now);
        return 0;
    }
    /* A folder that changes while it is read can give a name twice. */
    if (item->walk == tree->walk)
        return 0;
    item->walk = tree->walk;
    restamp(tree, folder, item, &now);
    tree->survey.linked += now.has_other_names;
    if (item->folder)
        STAILQ_INSERT_TAIL(&tree->unread, item->folder, queue);
    return 0;
}

/* Goes on past a name that fails, and returns the first failure; -ENOBUFS gives way to others. */
static int visit_all(struct folder_tree *tree, struct folder *folder, int fd)
{
    _Alignas(struct dirent64) char block[16384];
    int failure = 0;
    for (ssize_t len; (len = getdents64(fd, block, sizeof block)) != 0;) {
        if (len < 0)
            return errno == ENOENT ? failure : -errno;
        for (ssize_t at = 0; at < len;) {
            const struct dirent64 *found = (const void *)(block + at);
            int rc = visit(tree, folder, fd, found);
            if (rc == -E2BIG)
                return rc;
            failure = rc < 0 && (!failure || failure == -ENOBUFS) ? rc : failure;
            at += found->d_reclen;
        }
    }
    return failure;
}

static void recall(struct folder_tree *tree, struct folder *folder)
{
    if (!folder->pristine)
        return;
    folder->pristine = false;
    AUTO_FD fd = origin_open(&tree->origin, folder->path);
    tree->recalling = true;
    int rc = fd < 0 ? fd : visit_all(tree, folder, fd);
    tree->recalling = false;
    folder->known = rc == 0;
    tree->survey.cut |= rc == -E2BIG || rc == -ENOBUFS;
}

static int open_folder(int top, const struct folder *folder, int flags)
{
    return fd_open_beneath(top, folder->path[0] ? folder->path : ".", flags | O_DIRECTORY, 0);
}

static int64_t shut_since(int top, const struct folder *folder)
{
    AUTO_FD fd = open_folder(top, folder, O_PATH);
    struct statx info;
    bool shut = fd >= 0 && faccessat(fd, ".", X_OK, AT_EACCESS) < 0 && errno == EACCES &&
                statx(fd, "", AT_EMPTY_PATH, STATX_CTIME, &info) == 0;
    return shut ? nanoseconds(info.stx_ctime) : INT64_MAX;
}

static void add_gap(struct folder_tree *tree, int top, const struct folder *folder, int code)
{
    if (tree->survey.gap_count == GAPS_KEPT)
        tree->survey.more_gaps++;
    else
        tree->gaps[tree->survey.gap_count++] =
            (struct folder_gap){mem_strdup(folder->path), code, shut_since(top, folder)};
}

static void remove_unseen(struct folder_tree *tree, struct folder *folder)
{
    for (struct item *item = LIST_FIRST(&folder->items), *next; item; item = next) {
        next = LIST_NEXT(item, link);
        if (item->walk != tree->walk)
            remove_item(tree, folder, item);
    }
}

static void read_folder(struct folder_tree *tree, int top, struct folder *folder)
{
    if (folder->pristine && origin_is_untouched(&tree->origin, folder->path))
        return;
    recall(tree, folder);
    AUTO_FD fd = open_folder(top, folder, O_RDONLY);
    if (fd >= 0 && tree->hooks.enters)
        tree->hooks.enters(tree->hooks.context, folder->path, fd);
    bool gone = fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP;
    int rc = gone ? 0 : fd < 0 ? fd : visit_all(tree, folder, fd);
    tree->survey.cut |= rc == -E2BIG || rc == -ENOBUFS;
    if (rc == -E2BIG) {
        STAILQ_INIT(&tree->unread);
        return;
    }
    if (rc < 0 && rc != -ENOBUFS)
        add_gap(tree, top, folder, -rc);
    /* A name that is too long was never among the items. */
    folder->known = rc == 0 || rc == -ENAMETOOLONG;
    if (folder->known || rc == -ENOBUFS)
        remove_unseen(tree, folder);
}

static void forget_survey(struct folder_tree *tree)
{
    for (size_t i = 0; i < tree->survey.gap_count; i++)
        free(tree->gaps[i].path);
    tree->survey = (struct folder_survey){.gaps = tree->gaps};
}

void folder_tree_walk(struct folder_tree *tree, int top, size_t max_names)
{
    forget_survey(tree);
    tree->walk++;
    tree->names_left = max_names < WALK_NAMES_MAX ? max_names : WALK_NAMES_MAX;
    STAILQ_INIT(&tree->unread);
    STAILQ_INSERT_TAIL(&tree->unread, tree->top, queue);
    for (struct folder *folder; (folder = STAILQ_FIRST(&tree->unread));) {
        STAILQ_REMOVE_HEAD(&tree->unread, queue);
        read_folder(tree, top, folder);
    }
}

struct folder_survey folder_tree_survey(const struct folder_tree *tree)
{
    return tree->survey;
}

/* The deepest folder on the way that we have. Sets `name` to the part of the path that follows. */
static struct folder *descend(const struct folder_tree *tree, char *path, const char **name)
{
    struct folder *folder = tree->top;
    for (*name = strsep(&path, "/"); path; *name = strsep(&path, "/")) {
        const struct item *item = find_item(folder, *name);
        if (!item || !item->folder)
            break;
        folder = item->folder;
    }
    return folder;
}

struct file_stamp folder_tree_find(const struct folder_tree *tree, const char *path)
{
    AUTO_FREE char *parts = mem_strdup(path);
    const char *name;
    const struct folder *folder = descend(tree, parts, &name);
    const struct item *item = find_item(folder, name);
    if (item)
        return name - parts == path_name(path) - path ? item->stamp : absent;
    return folder->known && !tree->survey.cut && !folder_tree_ignores(folder->path, name) ? absent
                                                                                          : unknown;
}

bool folder_tree_look(struct folder_tree *tree, int top, const char *path)
{
    AUTO_FREE char *parts = mem_strdup(path);
    const char *name;
    struct folder *folder = descend(tree, parts, &name);
    if (name - parts != path_name(path) - path || !fits(folder, name))
        return false;
    AUTO_FD below = folder == tree->top ? -1 : open_folder(top, folder, O_PATH);
    struct item *item = find_item(folder, name);
    struct file_stamp now;
    if (read_stamp(folder == tree->top ? top : below, name, &now) < 0 || now.kind == STAMP_FOLDER ||
        (item && item->folder))
        return false;
    if (now.kind == STAMP_ABSENT) {
        if (item)
            remove_item(tree, folder, item);
        return true;
    }
    if (!item && !(item = add_item(tree, folder, name)))
        return false;
    restamp(tree, folder, item, &now);
    return true;
}

struct folder_tree *folder_tree_new(struct folder_tree_hooks hooks, bool empty)
{
    struct folder_tree *tree = mem_alloc(sizeof *tree);
    tree->hooks = hooks;
    tree->path = buf_with_max(PATH_MAX);
    tree->top = folder_new(tree, "", empty);
    return tree;
}

void folder_tree_start_from(struct folder_tree *tree, const struct origin *origin)
{
    tree->origin = *origin;
    tree->top->pristine = tree->top->known = true;
}

void folder_tree_free(struct folder_tree *tree)
{
    if (!tree)
        return;
    tree->hooks.differs = NULL;
    folder_free(tree, tree->top);
    forget_survey(tree);
    buf_free(&tree->path);
    free(tree);
}
