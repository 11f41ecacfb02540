#include "sandbox/overlay.h"

#include "base/fd.h"
#include "base/path.h"
#include "sandbox/mount.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The layers lie at the top of the box's in-memory file system, which no run can reach. Their names
 * are relative, so nothing of the user's has to be quoted in the options. */
#define LOWER ".lower"
#define MASK ".mask"
#define STORE ".store"
/* Without "volatile", each copy up would wait for the disk, and the box's end for all of it. */
#define OPTIONS "userxattr,volatile,xino=off,upperdir=" STORE "/upper,workdir=" STORE "/work"

static int attach_layer(int tree, const char *name, struct err *err)
{
    if (tree < 0)
        return tree;
    int rc = mount_make_point(tree, AT_FDCWD, name, err);
    return rc < 0 ? rc : mount_attach(tree, AT_FDCWD, name, err);
}

/* A copy up must give the copy the same owner, and the box has only one. */
static int check_layers(const struct plan_settings *settings, struct err *err)
{
    struct stat lower;
    if (stat(LOWER, &lower) < 0 || chmod(STORE "/upper", lower.st_mode & ACCESSPERMS) < 0)
        return err_sys(err, "prepare an overlay");
    if (lower.st_uid != settings->uid || lower.st_gid != settings->gid)
        return err_set(err, -EOVERFLOW, "the folder has another owner or group than the run");
    if (setxattr(STORE "/work", "user.fumehood", "", 0, 0) < 0)
        return err_sys(err, "store an overlay's marks");
    return 0;
}

/* A whiteout, in a layer between the folder and the run's changes. */
static int mask(const char *beneath, struct err *err)
{
    AUTO_FREE char *path = mem_printf(MASK "/%s", beneath);
    AUTO_FREE char *parent = path_parent(path);
    return path_make_dirs(AT_FDCWD, parent, 0700) < 0 || mknod(path, S_IFCHR, 0) < 0
               ? err_sys(err, "hide %s", beneath)
               : 0;
}

/* The highest layer that has a folder lends it its mode and times. */
static int disguise_way(const char *beneath, struct err *err)
{
    AUTO_FREE char *way = mem_strdup(beneath);
    for (char *slash; (slash = strrchr(way, '/'));) {
        *slash = '\0';
        AUTO_FREE char *real = mem_printf(LOWER "/%s", way), *ours = mem_printf(MASK "/%s", way);
        struct stat info;
        if (lstat(real, &info) < 0 || chmod(ours, info.st_mode & ALLPERMS) < 0 ||
            utimensat(AT_FDCWD, ours, (struct timespec[]){info.st_atim, info.st_mtim}, 0) < 0)
            return err_sys(err, "hide %s", beneath);
    }
    return 0;
}

static int each_masked(const struct plan *box, const char *top,
                       int (*visit)(const char *beneath, struct err *err), struct err *err)
{
    struct grant grant;
    int rc = 0;
    PLAN_EACH (box, grant)
        if (rc == 0 && grant.kind == GRANT_MASKED)
            rc = visit(grant.path + strlen(top) + 1, err);
    return rc;
}

static int mount_layers(const struct plan *box, const char *top, struct err *err)
{
    const char *options = plan_find(box, GRANT_MASKED).path ? OPTIONS ",lowerdir=" MASK ":" LOWER
                                                            : OPTIONS ",lowerdir=" LOWER;
    unsigned long flags = MS_NOSUID | MS_NODEV | (box->settings.exec_workspace ? 0 : MS_NOEXEC);
    return mount("overlay", top, "overlay", flags, options) < 0
               ? err_sys(err, "mount an overlay on %s", top)
               : 0;
}

int overlay_mount(const struct plan *box, int scratch_fd, int store_fd, struct err *err)
{
    const char *top = plan_find(box, GRANT_OVERLAY).path;
    if (fchdir(scratch_fd) < 0)
        return err_sys(err, "prepare an overlay");
    AUTO_FD lower = mount_copy(AT_FDCWD, top, TREE_READ_ONLY, err);
    int rc;
    if ((rc = attach_layer(lower, LOWER, err)) < 0 ||
        (rc = attach_layer(store_fd, STORE, err)) < 0 ||
        (rc = check_layers(&box->settings, err)) < 0 ||
        (rc = each_masked(box, top, mask, err)) < 0 ||
        (rc = each_masked(box, top, disguise_way, err)) < 0 ||
        (rc = mount_layers(box, top, err)) < 0)
        return rc;
    AUTO_FD upper = open(STORE "/upper", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (upper < 0 || umount2(STORE, MNT_DETACH) < 0 || umount2(LOWER, MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return err_sys(err, "put away an overlay's layers");
    return fd_take(&upper);
}
