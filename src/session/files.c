/* Files into a session and out of it, while its code may be changing every name. */
#include "session/state.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEPTH_MAX 64

static struct workspace workspace_of(struct session *session)
{
    session_touch(session);
    const struct sandbox *sandbox = session->sandbox;
    return (struct workspace){sandbox->fds[READY_WORKSPACE], &sandbox->plan.settings};
}

/* Relative to the workspace, which is itself ".". The caller frees it. */
static char *relative_path(const struct session *session, const char *path, struct err *err)
{
    const char *top = session->sandbox->workspace;
    AUTO_FREE char *full = path_absolute(top, path && path[0] ? path : ".");
    if (strcmp(full, top) == 0)
        return mem_strdup(".");
    if (path_within(full, top) && path_is_plain(full + strlen(top) + 1))
        return mem_strdup(full + strlen(top) + 1);
    err_set(err, -EINVAL, "\"%.200s\" is not a path inside the workspace", path);
    return NULL;
}

/* Sorts the kernel's errors into those that session.h promises. */
static int explain(int code, const char *path, struct err *err)
{
    static const struct {
        int code, promised;
        const char *text;
    } table[] = {
        {ELOOP, EINVAL, "it is, or passes through, a link"},
        {EXDEV, EINVAL, "it is, or passes through, a link"},
        {ENXIO, EINVAL, "it is not a regular file"},
        {EISDIR, EINVAL, "it is a folder"},
        {ENOTDIR, EINVAL, "a part of it is not a folder"},
        {ENAMETOOLONG, EINVAL, "the name is too long"},
        {EPERM, EACCES, "the policy protects it"},
        {EROFS, EACCES, "the policy protects it"},
        {EBUSY, EACCES, "the policy protects it"},
        {ENOSPC, ENOSPC, "limits.disk leaves no room for it"},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].code == -code)
            return err_set(err, -table[i].promised, "%.200s: %s", path, table[i].text);
    return err_set(err, code, "%.200s: %s", path, strerror(-code));
}

static int too_large(const char *path, const char *bound, uint64_t bytes, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    return err_set(err, -E2BIG, "%.200s: larger than %s, %s", path, bound, text_size(size, bytes));
}

int session_open_file(struct session *session, const char *path, uint64_t *size, struct err *err)
{
    struct workspace workspace = workspace_of(session);
    AUTO_FREE char *name = relative_path(session, path, err);
    if (!name)
        return -EINVAL;
    AUTO_FD fd = workspace_open(&workspace, name, O_RDONLY, NULL);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return explain(fd < 0 ? fd : -errno, name, err);
    if ((*size = (uint64_t)info.st_size) > SESSION_FILE_MAX)
        return too_large(name, "what can be read at once", SESSION_FILE_MAX, err);
    return fd_take(&fd);
}

struct listing {
    struct buf path;
    json_t *entries; /* NULL to count only */
    size_t count;
    uint64_t bytes;
    bool truncated;
};

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "link" : "other";
}

static void read_names(struct listing *listing, DIR *dir, struct strlist *names)
{
    for (struct dirent *entry; (entry = fd_next_entry(dir)); listing->count++) {
        if (listing->count == SESSION_LISTING_MAX) {
            listing->truncated = true;
            break;
        }
        strlist_add(names, entry->d_name);
    }
    strlist_sort(names);
}

static void list_folder(struct listing *listing, int parent, const char *name, int depth)
{
    AUTO_DIR dir = depth < DEPTH_MAX ? fd_open_dir(parent, name) : NULL;
    AUTO_STRLIST names = {0};
    listing->truncated |= depth == DEPTH_MAX;
    if (dir)
        read_names(listing, dir, &names);
    size_t len = listing->path.len;
    for (size_t i = 0; i < names.count; buf_truncate(&listing->path, len), i++) {
        struct stat info;
        if (buf_printf(&listing->path, "%s%s", len ? "/" : "", names.items[i]) < 0 ||
            fstatat(dirfd(dir), names.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        listing->bytes += (uint64_t)info.st_blocks * 512;
        if (listing->entries)
            json_array_append_new(listing->entries,
                                  json_pack("{so sI ss}", "path",
                                            codec_json_text(buf_bytes(&listing->path)), "size",
                                            (json_int_t)(S_ISREG(info.st_mode) ? info.st_size : 0),
                                            "type", type_name(info.st_mode)));
        if (S_ISDIR(info.st_mode))
            list_folder(listing, dirfd(dir), names.items[i], depth + 1);
    }
}

static int list(const struct workspace *workspace, const char *name, struct listing *listing)
{
    int rc = workspace_act_as_run(workspace->settings, true);
    AUTO_FD folder = rc < 0 ? rc : fd_open_beneath(workspace->fd, name, O_RDONLY | O_DIRECTORY, 0);
    listing->path = buf_with_max(PATH_MAX);
    if (strcmp(name, ".") != 0)
        buf_add_text(&listing->path, name);
    if (folder >= 0)
        list_folder(listing, folder, ".", 0);
    buf_free(&listing->path);
    workspace_act_as_run(workspace->settings, false);
    return folder < 0 ? folder : 0;
}

int session_list_files(struct session *session, const char *path, json_t **out, struct err *err)
{
    struct workspace workspace = workspace_of(session);
    AUTO_FREE char *name = relative_path(session, path, err);
    if (!name)
        return -EINVAL;
    json_auto_t *entries = json_array();
    struct listing listing = {.entries = entries};
    int rc = list(&workspace, name, &listing);
    if (rc < 0)
        return explain(rc, name, err);
    *out = json_pack("{sO sb}", "files", entries, "truncated", listing.truncated);
    return 0;
}

/* It is written under another name, and takes its own when it is whole. */
struct session_upload {
    struct plan_settings settings;
    char *name;
    char draft[1 + CODEC_UUID_SIZE];
    int folder;
    int fd;
    uint64_t size;
    uint64_t room;
};

/* A file system of the sandbox's own says no by itself. Elsewhere the watchdog would end the
 * session. */
static uint64_t room_left(const struct session *session, const struct workspace *workspace)
{
    struct listing used = {0};
    uint64_t disk = session->policy->limits.disk_bytes;
    if (!session->pool->layout.work_dir && session->sandbox->fds[READY_SCRATCH] < 0)
        list(workspace, ".", &used);
    return used.bytes < disk ? disk - used.bytes : 0;
}

static int check_size(const struct session_upload *upload, uint64_t size, struct err *err)
{
    uint64_t file_size = upload->settings.limits.file_size_bytes;
    if (size > SESSION_FILE_MAX)
        return too_large(upload->name, "what can be written at once", SESSION_FILE_MAX, err);
    if (size > file_size)
        return too_large(upload->name, "limits.file_size", file_size, err);
    return size > upload->room ? explain(-ENOSPC, upload->name, err) : 0;
}

static int open_draft(struct session_upload *upload, const struct workspace *workspace)
{
    int folder_len = (int)(path_name(upload->name) - upload->name);
    AUTO_FREE char *path = mem_printf("%.*s%s", folder_len, upload->name, upload->draft);
    AUTO_FREE char *folder = mem_printf("%.*s.", folder_len, upload->name);
    if ((upload->fd = workspace_open(workspace, path, O_WRONLY | O_CREAT | O_EXCL, NULL)) < 0)
        return upload->fd;
    upload->folder = fd_open_beneath(workspace->fd, folder, O_PATH | O_DIRECTORY, 0);
    return upload->folder < 0 ? upload->folder : 0;
}

/* A guard is a mount point, which stops a rename only in the sandbox's own mount namespace. */
static bool is_guarded(const struct session *session, const char *name)
{
    AUTO_FREE char *path = path_absolute(session->sandbox->workspace, name);
    return path_holder(&session->pool->layout.guarded, path);
}

int session_upload_begin(struct session *session, const char *path, uint64_t size,
                         struct session_upload **out, struct err *err)
{
    struct workspace workspace = workspace_of(session);
    char *name = relative_path(session, path, err);
    if (!name)
        return -EINVAL;
    struct session_upload *upload = mem_alloc(sizeof *upload);
    *upload = (struct session_upload){
        *workspace.settings, name, ".", -1, -1, .room = room_left(session, &workspace)};
    codec_uuid(upload->draft + 1);
    int rc = size == UNLIMITED ? 0 : check_size(upload, size, err);
    if (rc == 0 && (rc = is_guarded(session, name) ? -EPERM : open_draft(upload, &workspace)) < 0)
        rc = explain(rc, name, err);
    if (rc < 0)
        session_upload_abort(upload);
    else
        *out = upload;
    return rc;
}

int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err)
{
    int rc = check_size(upload, upload->size += data.len, err);
    if (rc == 0 && (rc = fd_write_all(upload->fd, data.data, data.len)) < 0)
        return explain(rc, upload->name, err);
    return rc;
}

/* A file keeps its mode, and a link is replaced, not followed. */
static int put_in_place(const struct session_upload *upload)
{
    const char *base = path_name(upload->name);
    struct statx old;
    if (statx(upload->folder, base, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MODE, &old) == 0 &&
        S_ISREG(old.stx_mode)) {
        /* A guarded file by another spelling, where the file system ignores case. */
        if (old.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            return -EBUSY;
        if (!(old.stx_mode & S_IWUSR))
            return -EACCES;
        fchmod(upload->fd, old.stx_mode & 0777);
    }
    return renameat(upload->folder, upload->draft, upload->folder, base) < 0 ? -errno : 0;
}

int session_upload_finish(struct session_upload *upload, struct err *err)
{
    int rc = workspace_act_as_run(&upload->settings, true);
    if (rc == 0)
        rc = put_in_place(upload);
    workspace_act_as_run(&upload->settings, false);
    if (rc < 0)
        rc = explain(rc, upload->name, err);
    session_upload_abort(upload);
    return rc;
}

void session_upload_abort(struct session_upload *upload)
{
    if (upload->folder >= 0 && workspace_act_as_run(&upload->settings, true) == 0)
        unlinkat(upload->folder, upload->draft, 0);
    workspace_act_as_run(&upload->settings, false);
    fd_close(&upload->fd);
    fd_close(&upload->folder);
    free(upload->name);
    free(upload);
}

int session_write_file(struct session *session, const char *path, struct bytes content,
                       struct err *err)
{
    struct session_upload *upload;
    int rc = session_upload_begin(session, path, content.len, &upload, err);
    if (rc < 0)
        return rc;
    if ((rc = session_upload_add(upload, content, err)) == 0)
        return session_upload_finish(upload, err);
    session_upload_abort(upload);
    return rc;
}
