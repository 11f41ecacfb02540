#include "run/workspace.h"

#include "base/fd.h"
#include "base/path.h"
#include "run/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEPTH_MAX 64
#define ENTRIES_MAX 50000
/* Before a run, so that its start does not depend on the size of the folder. */
#define FIRST_LOOK_ENTRIES 256
/* More than a tick of the file systems' clock. */
#define BACKDATE_NS 20000000

struct known {
    uint64_t inode;
    uint64_t size;
    int64_t seconds;
    uint64_t nanoseconds;
};

struct walk {
    const struct workspace *workspace;
    void (*visit)(struct walk *walk, const struct statx *info);
    size_t entries_left;
    bool incomplete;
    struct buf path;
    struct buf *known;
    struct strlist changed;
    uint64_t new_bytes;
};

int workspace_act_as_run(const struct plan_settings *settings, bool acting)
{
    if (!settings->switch_user)
        return 0;
    uid_t uid = acting ? settings->uid : geteuid();
    setfsgid(acting ? settings->gid : getegid());
    setfsuid(uid);
    return (uid_t)setfsuid((uid_t)-1) == uid ? 0 : -EPERM;
}

static bool is_since(struct statx_timestamp stamp, struct timespec moment)
{
    return stamp.tv_sec > moment.tv_sec ||
           (stamp.tv_sec == moment.tv_sec && stamp.tv_nsec >= moment.tv_nsec);
}

static struct known identify(const struct statx *info)
{
    return (struct known){info->stx_ino, info->stx_size, info->stx_mtime.tv_sec,
                          info->stx_mtime.tv_nsec};
}

static void walk_folder(struct walk *walk, int parent, const char *name, int depth)
{
    AUTO_DIR dir = depth < DEPTH_MAX ? fd_open_dir(parent, name) : NULL;
    walk->incomplete |= depth >= DEPTH_MAX;
    size_t len = walk->path.len;
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));
         buf_truncate(&walk->path, len)) {
        const char *child = entry->d_name;
        struct statx info;
        if (!walk->entries_left) {
            walk->incomplete = true;
            return;
        }
        walk->entries_left--;
        if (strcmp(child, "__pycache__") == 0 || (depth == 0 && strcmp(child, ".fumehood") == 0) ||
            buf_printf(&walk->path, "%s%s", len ? "/" : "", child) < 0 ||
            statx(dirfd(dir), child, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &info) <
                0)
            continue;
        if (S_ISDIR(info.stx_mode))
            walk_folder(walk, dirfd(dir), child, depth + 1);
        else if (S_ISREG(info.stx_mode) && is_since(info.stx_ctime, walk->workspace->began))
            walk->visit(walk, &info);
    }
}

static void walk_all(struct walk *walk)
{
    walk->path = buf_with_max(PATH_MAX - 1);
    walk_folder(walk, walk->workspace->fd, ".", 0);
    buf_free(&walk->path);
}

static void remember(struct walk *walk, const struct statx *info)
{
    struct known known = identify(info);
    buf_add(walk->known, &known, sizeof known);
}

struct timespec workspace_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}

struct workspace workspace_begin(int fd, const struct plan_settings *settings, bool empty)
{
    struct workspace workspace = {fd, settings, workspace_now(), buf_with_max(64 * MIB)};
    struct walk walk = {&workspace, remember, FIRST_LOOK_ENTRIES, .known = &workspace.known};
    if (!empty)
        walk_all(&walk);
    return workspace;
}

void workspace_free(struct workspace *workspace)
{
    buf_free(&workspace->known);
}

int workspace_open_private(int scratch_fd, const char *path)
{
    if (scratch_fd >= 0)
        return fd_open_beneath(scratch_fd, path_name(path), O_PATH | O_DIRECTORY, 0);
    int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int make_folders(int top, const char *path)
{
    AUTO_FD dir = -1;
    for (const char *name = path, *slash; (slash = strchr(name, '/')); name = slash + 1) {
        AUTO_FREE char *part = mem_copy(name, (size_t)(slash - name));
        int parent = dir < 0 ? top : dir;
        if (mkdirat(parent, part, 0777) < 0 && errno != EEXIST)
            return -errno;
        int next = fd_open_beneath(parent, part, O_PATH | O_DIRECTORY, 0);
        fd_close(&dir);
        if ((dir = next) < 0)
            return dir;
    }
    return 0;
}

static int open_regular(int top, const char *path, int flags)
{
    AUTO_FD fd = fd_open_beneath(top, path, flags, 0666);
    if (fd == -ENOENT && (flags & O_CREAT) && (fd = make_folders(top, path)) == 0)
        fd = fd_open_beneath(top, path, flags, 0666);
    struct stat info;
    if (fd >= 0 && (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode)))
        return -ENXIO;
    return fd_take(&fd);
}

static int explain(int code, const char *path, struct err *err)
{
    return err_set(err, code, "%s: %s", path,
                   code == -ELOOP || code == -EXDEV ? "it is, or passes through, a link"
                   : code == -ENXIO                 ? "it is not a regular file"
                                                    : strerror(-code));
}

int workspace_open(const struct workspace *workspace, const char *path, int flags, struct err *err)
{
    int fd = workspace_act_as_run(workspace->settings, true);
    if (fd == 0)
        fd = open_regular(workspace->fd, path, flags);
    workspace_act_as_run(workspace->settings, false);
    return fd < 0 ? explain(fd, path, err) : fd;
}

int workspace_write(struct workspace *workspace, const char *path, struct bytes content,
                    struct err *err)
{
    AUTO_FD fd = workspace_open(workspace, path, O_WRONLY | O_CREAT | O_TRUNC, err);
    if (fd < 0)
        return fd;
    int rc = fd_write_all(fd, content.data, content.len);
    if (rc < 0)
        return explain(rc, path, err);
    /* Dated a moment back, so that even a change within the same tick shows. */
    struct timespec stamp = workspace->began;
    stamp.tv_sec -= stamp.tv_nsec < BACKDATE_NS;
    stamp.tv_nsec += (stamp.tv_nsec < BACKDATE_NS ? 1000000000 : 0) - BACKDATE_NS;
    futimens(fd, (struct timespec[]){stamp, stamp});
    struct statx info;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &info) == 0)
        remember(&(struct walk){.known = &workspace->known}, &info);
    return 0;
}

bool workspace_holds(const struct workspace *workspace, const char *path, struct bytes content)
{
    AUTO_FD fd = workspace_open(workspace, path, O_RDONLY, NULL);
    AUTO_BUF found = buf_with_max(content.len);
    return fd >= 0 && fd_read_all(fd, &found) == 0 && found.len == content.len &&
           (!content.len || memcmp(found.data, content.data, content.len) == 0);
}

void workspace_remove_written(const struct workspace *workspace, const char *path,
                              struct bytes content)
{
    AUTO_FREE char *parent = mem_printf("%.*s.", (int)(path_name(path) - path), path);
    if (workspace_holds(workspace, path, content) &&
        workspace_act_as_run(workspace->settings, true) == 0) {
        AUTO_FD folder = fd_open_beneath(workspace->fd, parent, O_PATH | O_DIRECTORY, 0);
        unlinkat(folder, path_name(path), 0);
    }
    workspace_act_as_run(workspace->settings, false);
}

static int compare_known(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct known));
}

static void note_change(struct walk *walk, const struct statx *info)
{
    const struct buf *known = &walk->workspace->known;
    struct known file = identify(info);
    if (known->len &&
        bsearch(&file, known->data, known->len / sizeof file, sizeof file, compare_known))
        return;
    if ((info->stx_mask & STATX_BTIME) && is_since(info->stx_btime, walk->workspace->began))
        walk->new_bytes += info->stx_blocks * 512 / (info->stx_nlink ? info->stx_nlink : 1);
    if (walk->changed.count < WORKSPACE_CHANGES_MAX)
        strlist_add(&walk->changed, walk->path.data);
    else
        walk->incomplete = true;
}

static json_t *describe(const struct workspace *workspace, const char *path, uint64_t *budget,
                        bool *incomplete)
{
    AUTO_FD name = fd_open_beneath(workspace->fd, path, O_PATH, 0);
    struct stat info;
    if (name < 0 || fstat(name, &info) < 0)
        return NULL;
    json_t *file =
        json_pack("{so sI}", "path", codec_json_string(path), "size", (json_int_t)info.st_size);
    if (!budget)
        return file;
    AUTO_BUF content = buf_with_max(*budget);
    AUTO_FD fd =
        (uint64_t)info.st_size <= *budget ? workspace_open(workspace, path, O_RDONLY, NULL) : -1;
    if (fd >= 0 && fd_read_all(fd, &content) == 0)
        json_object_set_new(file, "content_base64", codec_json_base64(buf_bytes(&content)));
    else
        *incomplete = true;
    *budget -= content.len;
    return file;
}

struct changes workspace_changes(const struct workspace *workspace, bool contents)
{
    if (workspace->known.len)
        qsort(workspace->known.data, workspace->known.len / sizeof(struct known),
              sizeof(struct known), compare_known);
    struct walk walk = {workspace, note_change, ENTRIES_MAX};
    walk_all(&walk);
    AUTO_STRLIST paths = walk.changed;
    strlist_sort(&paths);
    struct changes changes = {json_array(), walk.new_bytes, walk.incomplete};
    uint64_t budget = ENGINE_FILES_MAX;
    for (size_t i = 0; i < paths.count; i++) {
        json_t *file =
            describe(workspace, paths.items[i], contents ? &budget : NULL, &changes.incomplete);
        if (file)
            json_array_append_new(changes.files, file);
    }
    return changes;
}
