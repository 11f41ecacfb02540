#include "snapshot/unpacking.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "changeset/handover.h"
#include "snapshot/packing.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define BLOCK 4096
/* A longer target does not fit in a link's inode. */
#define SHORT_TARGET_MAX 59
#define HELD_PATH_BYTES_MAX (256 * MIB)

/* A name, and what it is to be like once all that is in it has been written. */
struct attributes {
    char *path;
    mode_t mode;
    struct timespec modified;
};

struct unpacking {
    const struct roots *roots;
    const struct snapshot *snapshot;
    struct unpacking_outcome *outcome;
    uint64_t at; /* in the snapshot's file */
    size_t names, path_bytes;
    uint64_t package_bytes;
    struct ledger changes;
    size_t left_out;

    enum root_id root;
    struct workspace workspace; /* of that; its descriptor is ours */
    struct attributes *folders;
    size_t folder_count;

    struct attributes last; /* that a record named */
    int file;               /* if that is a file, which data may follow */
    uint64_t file_size;
};

static struct attributes attributes_of(const struct frame *record)
{
    struct bytes path = frame_get(record, "path");
    return (struct attributes){
        mem_copy(path.data ? path.data : "", path.len),
        (mode_t)frame_get_number(record, "mode", 0) & ALLPERMS,
        {frame_get_number(record, "seconds", 0), frame_get_number(record, "nanoseconds", 0)}};
}

/* A run can't make a setuid or setgid file, and nor do we for it. */
static int apply(int fd, const struct attributes *attributes, mode_t allowed)
{
    const struct timespec times[] = {attributes->modified, attributes->modified};
    return fchmod(fd, attributes->mode & allowed) < 0 || futimens(fd, times) < 0 ? -errno : 0;
}

static int finish_file(struct unpacking *unpacking)
{
    AUTO_FD file = fd_take(&unpacking->file);
    return file < 0 ? 0 : apply(file, &unpacking->last, ACCESSPERMS);
}

/* The innermost first. One that was there already need not be the run's to change. */
static void finish_root(struct unpacking *unpacking)
{
    while (unpacking->folder_count) {
        const struct attributes *folder = &unpacking->folders[--unpacking->folder_count];
        AUTO_FD fd =
            fd_open_beneath(unpacking->workspace.fd, folder->path, O_RDONLY | O_DIRECTORY, 0);
        if (fd >= 0)
            apply(fd, folder, ALLPERMS & ~S_ISUID);
        free(folder->path);
    }
    free(mem_take(&unpacking->folders));
    fd_close(&unpacking->workspace.fd);
}

static bool is_reviewed(const struct unpacking *unpacking)
{
    return unpacking->root == ROOT_WORKSPACE && unpacking->roots->changeset;
}

static bool counts_as_packages(const struct unpacking *unpacking)
{
    const struct workspace *packages = &unpacking->roots->each[ROOT_PACKAGES];
    if (!packages->settings->proxy_port || unpacking->roots->packages_in_home)
        return false;
    AUTO_FREE char *path = path_absolute(unpacking->workspace.path, unpacking->last.path);
    return path_within(path, packages->path);
}

/* A file system of the box's own holds the limit by itself. */
static int charge(struct unpacking *unpacking, uint64_t bytes)
{
    const struct limits *limits = &unpacking->workspace.settings->limits;
    if (counts_as_packages(unpacking))
        return (unpacking->package_bytes += bytes) > limits->packages_bytes ? -EFBIG : 0;
    if (unpacking->workspace.own_disk)
        return 0;
    return (unpacking->outcome->disk_bytes += bytes) > limits->disk_bytes ? -EFBIG : 0;
}

static int take_root(struct unpacking *unpacking, const struct frame *record)
{
    const struct roots *roots = unpacking->roots;
    finish_root(unpacking);
    enum root_id root = 0;
    while (root < ROOT_COUNT && !bytes_equal(frame_get(record, "name"), root_names[root]))
        root++;
    if (root == ROOT_COUNT)
        return -EBADMSG;
    bool in_home = root == ROOT_PACKAGES && roots->packages_in_home;
    unpacking->root = root;
    unpacking->workspace = roots->each[in_home ? ROOT_HOME : root];
    unpacking->workspace.path = roots->each[root].path;
    int holder = fd_take(&unpacking->workspace.fd);
    if (holder < 0)
        return 0;
    if (in_home)
        mkdirat(holder, ROOT_PACKAGES_IN_HOME, 0755);
    unpacking->workspace.fd =
        fd_open_beneath(holder, in_home ? ROOT_PACKAGES_IN_HOME : ".", O_PATH | O_DIRECTORY, 0);
    return unpacking->workspace.fd < 0 ? unpacking->workspace.fd : 0;
}

static int take_data(struct unpacking *unpacking, const struct frame *record)
{
    uint64_t at = (uint64_t)frame_get_number(record, "at", -1);
    uint64_t size = (uint64_t)frame_get_number(record, "size", -1);
    if (size > unpacking->snapshot->description.files.size - unpacking->at)
        return -EBADMSG;
    off_t from = (off_t)unpacking->at;
    unpacking->at += size;
    if (unpacking->file < 0) /* it was left out */
        return 0;
    if (at > unpacking->file_size || size > unpacking->file_size - at)
        return -EBADMSG;
    int rc = charge(unpacking, (size + BLOCK - 1) / BLOCK * BLOCK);
    if (rc == 0 && lseek(unpacking->file, (off_t)at, SEEK_SET) < 0)
        return -errno;
    for (off_t end = from + (off_t)size; rc == 0 && from < end;) {
        ssize_t sent =
            sendfile(unpacking->file, unpacking->snapshot->files_fd, &from, (size_t)(end - from));
        rc = sent < 0 ? -errno : sent ? 0 : -EBADMSG;
    }
    return rc;
}

/* Each of these makes the last name, which is free, in `parent`. */

static int make_folder(struct unpacking *unpacking, int parent, const struct frame *record)
{
    (void)record;
    const struct attributes *last = &unpacking->last;
    size_t count = unpacking->folder_count++;
    if ((count & (count - 1)) == 0)
        unpacking->folders = mem_resize(unpacking->folders, 2 * count + 1, sizeof *last);
    unpacking->folders[count] =
        (struct attributes){mem_strdup(last->path), last->mode, last->modified};
    if (mkdirat(parent, path_name(last->path), S_IRWXU) == 0)
        return charge(unpacking, BLOCK);
    if (errno != EEXIST)
        return -errno;
    fd_unlock_dir(parent, path_name(last->path));
    return 0;
}

static int make_file(struct unpacking *unpacking, int parent, const struct frame *record)
{
    unpacking->file_size = (uint64_t)frame_get_number(record, "size", -1);
    unpacking->file = fd_open_beneath(parent, path_name(unpacking->last.path),
                                      O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (unpacking->file < 0)
        return unpacking->file;
    return ftruncate(unpacking->file, (off_t)unpacking->file_size) < 0 ? -errno : 0;
}

static char *target_of(const struct frame *record)
{
    struct bytes target = frame_get(record, "target");
    return mem_copy(target.data ? target.data : "", target.len);
}

/* A link into one of the old box's folders leads into the new one's. */
static char *retarget(const struct unpacking *unpacking, const char *target)
{
    for (size_t i = ROOT_COUNT; i--;) {
        const char *old = strlist_get(&unpacking->snapshot->description.folders, root_names[i]);
        if (old && old[0] == '/' && old[1] && target[0] == '/' && path_within(target, old))
            return mem_printf("%s%s", unpacking->roots->each[i].path, target + strlen(old));
    }
    return mem_strdup(target);
}

static int make_link(struct unpacking *unpacking, int parent, const struct frame *record)
{
    const struct attributes *last = &unpacking->last;
    const struct timespec times[] = {last->modified, last->modified};
    AUTO_FREE char *old = target_of(record);
    AUTO_FREE char *target = retarget(unpacking, old);
    if (symlinkat(target, parent, path_name(last->path)) < 0 ||
        utimensat(parent, path_name(last->path), times, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return strlen(target) > SHORT_TARGET_MAX ? charge(unpacking, BLOCK) : 0;
}

static int make_again(struct unpacking *unpacking, int parent, const struct frame *record)
{
    AUTO_FREE char *first = target_of(record);
    if (!path_is_plain(first) || workspace_pins(&unpacking->workspace, first))
        return -EBADMSG;
    AUTO_FD folder = workspace_open_parent(&unpacking->workspace, first, NULL);
    if (folder < 0)
        return folder;
    return linkat(folder, path_name(first), parent, path_name(unpacking->last.path), 0) < 0 ? -errno
                                                                                            : 0;
}

static int make_pipe(struct unpacking *unpacking, int parent, const struct frame *record)
{
    (void)record;
    const struct attributes *last = &unpacking->last;
    return mkfifoat(parent, path_name(last->path), last->mode & ACCESSPERMS) < 0 ? -errno : 0;
}

static const struct kind {
    const char *type;
    int (*make)(struct unpacking *unpacking, int parent, const struct frame *record);
} kinds[] = {{"folder", make_folder}, {"file", make_file}, {"link", make_link},
             {"again", make_again},   {"pipe", make_pipe}, {"gone"}};

/* Under review the record takes the place of what the host has. Elsewhere a name that is taken is
 * where a grant is mounted, and stays. Returns 1 if it is to be made. */
static int make_room(struct unpacking *unpacking, int parent, const struct kind *kind)
{
    const char *name = path_name(unpacking->last.path);
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (kind->make == make_folder && S_ISDIR(info.st_mode)))
        return kind->make != NULL;
    if (!is_reviewed(unpacking))
        return 0;
    int rc = fd_remove_tree(parent, name);
    return rc < 0 ? rc : kind->make != NULL;
}

static int note_change(struct unpacking *unpacking, const struct frame *record)
{
    struct file_state host = handover_read_state(frame_get(record, "host"));
    int rc = ledger_add(&unpacking->changes, unpacking->last.path, FILE_STATE_UNKNOWN, host, NULL);
    return rc < 0 ? -E2BIG : 0;
}

static bool is_barred(const struct unpacking *unpacking, const struct kind *kind)
{
    const struct workspace *workspace = &unpacking->workspace;
    const char *path = unpacking->last.path;
    return workspace->fd < 0 ||
           (kind->make == make_folder ? workspace_guards : workspace_pins)(workspace, path);
}

static int take_name(struct unpacking *unpacking, const struct kind *kind,
                     const struct frame *record)
{
    free(unpacking->last.path);
    unpacking->last = attributes_of(record);
    const char *path = unpacking->last.path;
    if (!unpacking->workspace.settings || !path_is_plain(path))
        return -EBADMSG;
    if (++unpacking->names > PACKING_NAMES_MAX ||
        (unpacking->path_bytes += strlen(path)) > HELD_PATH_BYTES_MAX)
        return -E2BIG;
    if (is_barred(unpacking, kind)) {
        unpacking->left_out++;
        return 0;
    }
    int rc = is_reviewed(unpacking) ? note_change(unpacking, record) : 0;
    /* The host may have removed a folder in which the session changed something. */
    AUTO_STRLIST made = {0};
    AUTO_FD parent = workspace_open_parent(&unpacking->workspace, path,
                                           is_reviewed(unpacking) && kind->make ? &made : NULL);
    if (rc < 0 || parent < 0)
        return rc < 0 ? rc : kind->make ? parent : 0;
    if ((rc = charge(unpacking, made.count * BLOCK)) == 0)
        rc = make_room(unpacking, parent, kind);
    /* An empty one may be no more than what the same grant was mounted on. */
    unpacking->left_out += rc == 0 && frame_get_number(record, "size", 0) > 0;
    return rc > 0 ? kind->make(unpacking, parent, record) : rc;
}

static int take_record(struct unpacking *unpacking)
{
    char text[PACKING_RECORD_MAX];
    unsigned char head[4];
    int fd = unpacking->snapshot->files_fd;
    if (pread(fd, head, sizeof head, (off_t)unpacking->at) != sizeof head)
        return -EBADMSG;
    size_t size = sizeof head + (head[0] | (size_t)head[1] << 8);
    ssize_t len = size > sizeof text ? 0 : pread(fd, text, size, (off_t)unpacking->at);
    struct frame record;
    if (len <= 0 || frame_parse((struct bytes){text, (size_t)len}, sizeof text, &record) <= 0 ||
        (unpacking->at += size) > unpacking->snapshot->description.files.size)
        return -EBADMSG;
    if (bytes_equal(record.type, "data"))
        return take_data(unpacking, &record);
    int rc = finish_file(unpacking);
    if (rc < 0 || bytes_equal(record.type, "root"))
        return rc < 0 ? rc : take_root(unpacking, &record);
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        if (bytes_equal(record.type, kind->type))
            return take_name(unpacking, kind, &record);
    return -EBADMSG;
}

static int explain(const struct unpacking *unpacking, int code, struct err *err)
{
    const char *path = unpacking->last.path ? unpacking->last.path : "";
    if (code == -EFBIG || (code == -ENOSPC && unpacking->workspace.own_disk))
        return err_refuse(err, ERR_TOO_LARGE, "limits.%s leaves no room for the session's files",
                          counts_as_packages(unpacking) ? "packages" : "disk");
    if (code == -EBADMSG || code == -E2BIG || code == -EINVAL || code == -ENOENT)
        return err_refuse(err, ERR_INVALID, "the snapshot is damaged: its files make no sense");
    return workspace_explain(&unpacking->workspace, code, path, err);
}

int unpacking_check(const struct roots *roots, const struct snapshot_description *description,
                    struct err *err)
{
    const char *folder = roots->each[ROOT_WORKSPACE].origin.folder;
    if (strcmp(description->workspace, SNAPSHOT_OWN) == 0 &&
        strcmp(roots_workspace_kind(roots), SNAPSHOT_OWN) != 0)
        return err_refuse(err, ERR_INVALID,
                          "the session had a workspace of its own, so it needs a policy with no "
                          "work_dir");
    if (strcmp(description->workspace, SNAPSHOT_REVIEW) == 0 &&
        (!folder || !text_same(folder, description->work_dir)))
        return err_refuse(err, ERR_INVALID,
                          "the session had changes under review, so it needs a policy with "
                          "work_dir_mode: review, and the same work_dir");
    return 0;
}

static int take_all(struct unpacking *unpacking, struct err *err)
{
    const struct plan_settings *settings = unpacking->roots->each[ROOT_WORKSPACE].settings;
    int rc = workspace_act_as_bare_run(settings, true);
    while (rc == 0 && unpacking->at < unpacking->snapshot->description.files.size)
        rc = take_record(unpacking);
    if (rc < 0 || (rc = finish_file(unpacking)) < 0)
        rc = explain(unpacking, rc, err);
    fd_close(&unpacking->file);
    finish_root(unpacking);
    workspace_act_as_bare_run(settings, false);
    return rc;
}

int unpacking_read(const struct roots *roots, const struct snapshot *snapshot,
                   struct unpacking_outcome *outcome, struct err *err)
{
    struct unpacking unpacking = {roots, snapshot, outcome, .workspace = {.fd = -1}, .file = -1};
    int rc = take_all(&unpacking, err);
    if (rc == 0 && unpacking.changes.count)
        rc = handover_inherit(roots->changeset, &unpacking.changes, err);
    if (unpacking.left_out)
        strlist_push(&outcome->warnings,
                     mem_printf("%zu of the session's files were left out, since the policy hides "
                                "their names, or gives their folder to the host",
                                unpacking.left_out));
    ledger_free(&unpacking.changes);
    free(unpacking.last.path);
    return rc;
}
