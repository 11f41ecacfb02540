#include "session/files.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/tree_walk.h"
#include "sandbox/lift.h"
#include "session/file_task.h"
#include "session/life.h"
#include "session/listing.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int session_open_file_up_to(struct session *session, const char *path, uint64_t max, uint64_t *size,
                            struct err *err)
{
    const struct session_parts *parts = session_parts(session);
    gate_touch(parts->gate);
    AUTO_PLACE place = NULL;
    int rc = place_find(parts, path, &place, err);
    if (rc < 0)
        return rc;
    AUTO_FD fd = workspace_open(&place->workspace, place->name, O_RDONLY);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return place_explain(place, fd < 0 ? fd : -errno, place->name, err);
    if ((*size = (uint64_t)info.st_size) > max)
        return paths_too_large(place->name, "what can be read at once", max, err);
    return fd_take(&fd);
}

int session_open_file(struct session *session, const char *path, uint64_t *size, struct err *err)
{
    return session_open_file_up_to(session, path, SESSION_FILE_MAX, size, err);
}

static int describe(const struct place *place, const struct place *other, const void *details,
                    json_t **answer, struct err *err)
{
    (void)other, (void)details;
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc = place_walk(place, &walk, &entry, err);
    if (rc < 0)
        return rc;
    char target[PATH_MAX];
    ssize_t len = readlinkat(entry.folder, entry.name, target, sizeof target);
    struct statx_timestamp time = entry.info.stx_mtime;
    *answer = listing_describe(&entry);
    json_object_update_new(
        *answer, json_pack("{si sf so?}", "mode", entry.info.stx_mode & 07777, "modified",
                           (double)time.tv_sec + time.tv_nsec / 1e9, "target",
                           len < 0 ? NULL : codec_json_path((struct bytes){target, (size_t)len})));
    return 0;
}

int session_stat(struct session *session, const char *path, struct session_reply reply,
                 struct err *err)
{
    return file_task_start(session, (struct file_task){describe, path}, reply, err);
}

static int make_dir(const struct place *place, const struct place *other, const void *details,
                    json_t **answer, struct err *err)
{
    (void)other, (void)details, (void)answer;
    AUTO_STRLIST made = {0};
    AUTO_FREE char *inside = mem_printf("%s/", place->name);
    bool guarded = workspace_guards(&place->workspace, place->name);
    AUTO_FD fd = workspace_open_parent(&place->workspace, inside, guarded ? NULL : &made);
    return place_explain(place, guarded && fd == -ENOENT ? -EPERM : fd, place->name, err);
}

int session_make_dir(struct session *session, const char *path, struct session_reply reply,
                     struct err *err)
{
    struct file_task task = {make_dir, path, .action = AUDIT_MAKE_DIR};
    return file_task_start(session, task, reply, err);
}

/* From outside its namespace, the kernel would let us rename or remove a sandbox's mount point. */
static bool is_mount(int folder, const char *name)
{
    struct statx info;
    return statx(folder, name, AT_SYMLINK_NOFOLLOW, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static int check_unpinned(const struct place *place, struct err *err)
{
    if (strcmp(place->name, ".") == 0)
        return err_refuse(err, ERR_INVALID,
                          "the workspace itself can't be moved, replaced or removed");
    return place_explain(place, workspace_pins(&place->workspace, place->name) ? -EPERM : 0,
                         place->name, err);
}

static int rename_to(const struct tree_entry *entry, const struct place *to, struct err *err)
{
    AUTO_STRLIST made = {0};
    AUTO_FD folder = workspace_open_parent(&to->workspace, to->name, &made);
    if (folder < 0 || is_mount(folder, path_name(to->name)))
        return place_explain(to, folder < 0 ? folder : -EBUSY, to->name, err);
    int rc = renameat(entry->folder, entry->name, folder, path_name(to->name)) < 0 ? -errno : 0;
    struct lift_order lift = {to->workspace.settings->limits.disk_bytes};
    if (rc == -EXDEV && to->workspace.origin.is_overlay &&
        (rc = lift_folder(&lift, entry->folder, entry->name)) == 0)
        rc = renameat(entry->folder, entry->name, folder, path_name(to->name)) < 0 ? -errno : 0;
    if (rc == -EXDEV)
        return err_refuse(err, ERR_INVALID, "%.200s: only a copy can go to %.200s: run mv instead",
                          entry->path, to->name);
    return place_explain(to, rc, to->name, err);
}

static int move(const struct place *place, const struct place *to, const void *details,
                json_t **answer, struct err *err)
{
    (void)details, (void)answer;
    AUTO_FREE char *old = path_absolute(place->workspace.path, place->name);
    AUTO_FREE char *new = path_absolute(to->workspace.path, to->name);
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc;
    if ((rc = check_unpinned(place, err)) < 0 || (rc = check_unpinned(to, err)) < 0 ||
        (rc = place_walk(place, &walk, &entry, err)) < 0)
        return rc;
    if (path_within(new, old) && strcmp(new, old) != 0)
        return err_refuse(err, ERR_INVALID, "%.200s can't be moved into itself", place->name);
    if (is_mount(entry.folder, entry.name))
        return place_explain(place, -EBUSY, place->name, err);
    return rename_to(&entry, to, err);
}

int session_move(struct session *session, const char *path, const char *to,
                 struct session_reply reply, struct err *err)
{
    return file_task_start(session, (struct file_task){move, path, to, AUDIT_MOVE}, reply, err);
}

static int remove_entry(struct tree_walk *walk, const struct tree_entry *entry)
{
    if (entry->info.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -EBUSY;
    if (!S_ISDIR(entry->info.stx_mode)) {
        int flags = entry->leaving ? AT_REMOVEDIR : 0;
        return unlinkat(entry->folder, entry->name, flags) < 0 && errno != ENOENT ? -errno : 0;
    }
    /* Go's module cache, for one, is made of read-only folders. */
    if ((entry->info.stx_mode & S_IRWXU) != S_IRWXU)
        fd_unlock_dir(entry->folder, entry->name);
    return tree_walk_enter(walk);
}

static int remove_tree(const struct place *place, const struct place *other, const void *details,
                       json_t **answer, struct err *err)
{
    (void)other, (void)details, (void)answer;
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc;
    if ((rc = check_unpinned(place, err)) < 0 || (rc = place_walk(place, &walk, &entry, err)) < 0)
        return rc;
    while ((rc = remove_entry(walk, &entry)) >= 0 && (rc = tree_walk_next(walk, &entry)) > 0)
        continue;
    rc = place_explain(place, rc, entry.path, err);
    return rc < 0 && entry.depth ? err_wrap(err, rc, "not all of %.200s is removed", place->name)
                                 : rc;
}

int session_remove(struct session *session, const char *path, struct session_reply reply,
                   struct err *err)
{
    struct file_task task = {remove_tree, path, .action = AUDIT_REMOVE};
    return file_task_start(session, task, reply, err);
}
