#include "sandbox/root.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/strlist.h"
#include "sandbox/loader.h"
#include "sandbox/mount.h"
#include "sandbox/order.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Any folder that is sure to exist would do; only our own namespace sees what covers it. */
#define STAGE "/dev"

static int make_parent(int dir_fd, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return path_make_dirs(dir_fd, parent, 0755);
}

static int create_file(int dir_fd, const char *path, mode_t mode)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, fd = openat(dir_fd, path, flags, mode);
    return fd < 0 && errno == ENOENT && make_parent(dir_fd, path) == 0
               ? openat(dir_fd, path, flags, mode)
               : fd;
}

int root_write_file(int dir_fd, const char *path, struct bytes content, mode_t mode,
                    struct err *err)
{
    AUTO_FD fd = create_file(dir_fd, path, mode);
    int rc = fd < 0 ? -errno : fd_write_all(fd, content.data, content.len);
    return rc < 0 ? err_set(err, rc, "write %s: %s", path, strerror(-rc)) : 0;
}

static int place_tree(int tree, int dir_fd, const char *path, struct err *err)
{
    if (tree < 0)
        return tree;
    int rc = mount_make_point(tree, dir_fd, path, err);
    return rc < 0 ? rc : mount_attach(tree, dir_fd, path, err);
}

static int place_copy(int root, const char *path, struct err *err)
{
    AUTO_FD source = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0) /* a run could not have read it either */
        return errno == EACCES || errno == ENOENT ? 0 : err_sys(err, "read %s", path);
    AUTO_FD copy = create_file(root, path + 1, 0444);
    ssize_t len = copy < 0 ? -1 : 1;
    while (len > 0)
        len = sendfile(copy, source, NULL, PLAN_MAX);
    /* With another date, a copied module would be compiled again at each start. */
    struct stat info;
    if (len < 0 || fstat(source, &info) < 0 ||
        futimens(copy, (struct timespec[]){info.st_atim, info.st_mtim}) < 0)
        return err_sys(err, "copy %s", path);
    return 0;
}

static int place_loader(int root, const char *path, struct err *err)
{
    AUTO_BUF image = buf_with_max(PLAN_MAX);
    AUTO_FREE char *copy = mem_printf(".loader%s", path);
    int rc = fd_read_file(root, path + 1, &image);
    if (rc < 0)
        return err_set(err, rc, "read %s: %s", path, strerror(-rc));
    if ((rc = loader_disarm(&image, err)) < 0 ||
        (rc = root_write_file(root, copy, buf_bytes(&image), 0555, err)) < 0)
        return rc;
    AUTO_FD tree = mount_copy(root, copy, TREE_READ_ONLY, err);
    return tree < 0 ? tree : mount_attach(tree, root, path + 1, err);
}

/* Links and empty folders, which are made the same way wherever they go. */
static int place_name(int root, const struct grant *grant, struct err *err)
{
    const char *path = grant->path + 1;
    int rc = grant->kind == GRANT_DIR ? path_make_dirs(root, path, 0755) : make_parent(root, path);
    if (rc == 0 && grant->kind == GRANT_LINK && symlinkat(grant->data.data, root, path) < 0)
        rc = -errno;
    return rc < 0 ? err_set(err, rc, "make %s: %s", grant->path, strerror(-rc)) : 0;
}

/* Our /etc/shadow is empty, and refuses an ordinary user as a real one would. */
static mode_t file_mode(const char *path)
{
    return strcmp(path, "/etc/shadow") == 0 ? 0 : path_within(path, "/etc") ? 0444 : 0555;
}

static int place(int root, const struct grant *grant, const int **trees, struct err *err)
{
    if (grant_is_zone_tree(grant->kind))
        return place_tree(*(*trees)++, root, grant->path + 1, err);
    switch (grant->kind) {
    case GRANT_COPY:
        return place_copy(root, grant->path, err);
    case GRANT_FILE:
        return root_write_file(root, grant->path + 1, grant->data, file_mode(grant->path), err);
    case GRANT_LOADER:
        return place_loader(root, grant->path, err);
    case GRANT_LINK:
    case GRANT_DIR:
        return place_name(root, grant, err);
    default:
        return 0;
    }
}

int root_mount_proc(const char *path, const struct plan_settings *settings, struct err *err)
{
    /* Many files of /proc/sys ask only for the host's uid 0, and for no capability. */
    bool read_only = settings->uid == 0;
    /* With no Landlock to stop it, a session's code could write its supervisor's memory. */
    read_only |= settings->persistent && !settings->landlock;
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | (read_only ? MS_RDONLY : 0);
    return mount("proc", path, "proc", flags, NULL) < 0 ? err_sys(err, "mount /proc") : 0;
}

int root_build(const struct plan *zone, const int *trees, bool *has_proc, struct err *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return err_sys(err, "make the mounts private");
    int rc = mount_tmpfs(STAGE, 0, "mode=755", err);
    if (rc < 0)
        return rc;
    AUTO_FD root = open(STAGE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return err_sys(err, "open the new root");

    struct grant grant;
    PLAN_EACH (zone, grant)
        if ((rc = place(root, &grant, &trees, err)) < 0)
            return rc;

    /* A container masks parts of its /proc, and the kernel then refuses us one that would not. */
    rc = root_mount_proc(STAGE "/proc", &zone->settings, err);
    if (rc < 0 && rc != -EPERM && rc != -EACCES)
        return rc;
    *has_proc = rc == 0;

    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return err_sys(err, "leave the host's root");
    return mount_make_read_only(AT_FDCWD, "/", err);
}

/* Puts back what the zone has beneath `top`, which a new mount has just hidden. */
static int replay(const struct plan *zone, int hidden, const char *top, struct err *err)
{
    AUTO_FD root = open("/", O_PATH | O_CLOEXEC);
    struct grant grant;
    int rc = root < 0 ? err_sys(err, "open the root") : 0;
    PLAN_EACH (zone, grant) {
        if (rc < 0 || !path_within(grant.path, top) || !grant.path[strlen(top)])
            continue;
        if (grant.kind == GRANT_LINK || grant.kind == GRANT_DIR) {
            rc = place_name(root, &grant, err);
        } else if (grant_is_zone_tree(grant.kind) || grant.kind == GRANT_FILE ||
                   grant.kind == GRANT_COPY) {
            AUTO_FD tree = mount_copy(hidden, grant.path + strlen(top) + 1, 0, err);
            rc = tree == -ENOENT ? 0 : place_tree(tree, AT_FDCWD, grant.path, err);
        }
    }
    return rc;
}

static bool is_in_memory(const struct plan *box, const char *path)
{
    struct grant grant;
    PLAN_EACH (box, grant)
        if (grant.kind == GRANT_MEMORY && path_within(path, grant.path))
            return true;
    return false;
}

/* The zone's root is shared and read-only. Where a box needs a mount point that it lacks, the box
 * gets a top-level folder of its own, so that no other learns the path. */
static int cover_top(const struct plan *zone, const char *path, struct strlist *covers,
                     struct err *err)
{
    AUTO_FREE char *top = mem_copy(path, 1 + strcspn(path + 1, "/"));
    if (strlist_has(covers, top))
        return 0;
    strlist_add(covers, top);
    AUTO_FD hidden = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (hidden < 0)
        return err_sys(err, "open %s", top);
    int rc = mount_tmpfs(top, MS_NOEXEC, "mode=755", err);
    return rc < 0 ? rc : replay(zone, hidden, top, err);
}

static int bind_scratch(const struct plan *zone, int scratch, const char *path, struct err *err)
{
    const char *name = path_name(path);
    AUTO_FD hidden = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (hidden < 0)
        return err_sys(err, "open %s", path);
    if (mkdirat(scratch, name, 0755) < 0)
        return err_sys(err, "make %s", path);
    AUTO_FREE char *source = mem_printf("/tmp/%s", name);
    if (mount(source, path, NULL, MS_BIND, NULL) < 0)
        return err_sys(err, "mount %s", path);
    return replay(zone, hidden, path, err);
}

/* All that a box writes in memory shares one file system, and so one limit. It is mounted on /tmp,
 * until its own "tmp" covers it there. */
static int mount_scratch(const struct plan *zone, const struct plan *box, struct err *err)
{
    uint64_t size = box->settings.limits.disk_bytes;
    char options[96] = "mode=755,size=0,nr_inodes=0";
    if (size != UNLIMITED) /* inodes are kernel memory, which `size` does not count */
        snprintf(options, sizeof options, "mode=755,size=%" PRIu64 ",nr_inodes=%" PRIu64,
                 size ? size : 1, size / 4096 + 1024);
    AUTO_FD hidden = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (hidden < 0)
        return err_sys(err, "open /tmp");
    int rc = mount_tmpfs("/tmp", box->settings.exec_workspace ? 0 : MS_NOEXEC, options, err);
    if (rc < 0)
        return rc;
    AUTO_FD scratch = open("/tmp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (scratch < 0)
        return err_sys(err, "open /tmp");

    struct grant grant;
    PLAN_EACH (box, grant)
        if (grant.kind == GRANT_MEMORY && strcmp(grant.path, "/tmp") != 0 &&
            (rc = bind_scratch(zone, scratch, grant.path, err)) < 0)
            return rc;
    if (mkdirat(scratch, "tmp", 0755) < 0 || mount("/tmp/tmp", "/tmp", NULL, MS_BIND, NULL) < 0)
        return err_sys(err, "mount /tmp");
    rc = replay(zone, hidden, "/tmp", err);
    return rc < 0 ? rc : fd_take(&scratch);
}

static int attach_writable(const struct plan *box, const int *trees, struct err *err)
{
    /* Every mount point first: none may be made inside a folder of the user's. */
    struct grant grant;
    int rc = 0;
    const int *tree = trees;
    PLAN_EACH (box, grant)
        if (rc == 0 && grant_is_box_tree(grant.kind))
            rc = mount_make_point(*tree++, AT_FDCWD, grant.path, err);
    tree = trees;
    PLAN_EACH (box, grant)
        if (rc == 0 && grant_is_box_tree(grant.kind))
            rc = mount_attach(*tree++, AT_FDCWD, grant.path, err);
    return rc;
}

static int cover_tops(const struct plan *zone, const struct plan *box, struct strlist *covers,
                      struct err *err)
{
    struct grant grant;
    int rc = 0;
    PLAN_EACH (box, grant)
        if (rc == 0 && grant_is_box_tree(grant.kind) && !is_in_memory(box, grant.path) &&
            access(grant.path, F_OK) < 0)
            rc = cover_top(zone, grant.path, covers, err);
    return rc;
}

/* Covers are held by descriptor, since a writable path may be about to hide one. */
static int attach_under_covers(const struct plan *box, const int *trees,
                               const struct strlist *covers, struct err *err)
{
    int fds[ORDER_TREES_MAX], rc = 0;
    size_t count = 0;
    for (; rc == 0 && count < covers->count; count++)
        if ((fds[count] = open(covers->items[count], O_PATH | O_CLOEXEC)) < 0)
            rc = err_sys(err, "open %s", covers->items[count]);
    if (rc == 0)
        rc = attach_writable(box, trees, err);
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = mount_make_read_only(fds[i], ".", err);
    fd_close_each(fds, count);
    return rc;
}

int root_furnish(const struct plan *zone, const struct plan *box, const int *trees, struct err *err)
{
    AUTO_STRLIST covers = {0};
    int rc = cover_tops(zone, box, &covers, err);
    AUTO_FD scratch = rc < 0 ? rc : mount_scratch(zone, box, err);
    if (scratch < 0)
        return scratch;
    if (mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,max=64") < 0)
        return err_sys(err, "mount /dev/pts");

    rc = attach_under_covers(box, trees, &covers, err);
    return rc < 0 ? rc : fd_take(&scratch);
}
