#include "sandbox/mount.h"

#include "base/fd.h"
#include "base/path.h"
#include "sandbox/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CLONE_TREE = 1,
    WHOLE_TREE = 0x8000,
    FROM_DESCRIPTOR = 0x04,
    TO_DESCRIPTOR = 0x40,
    TREE_ID_MAPPED = 0x100000,
};

struct attributes {
    uint64_t set, clear, propagation, userns_fd;
};

static int set_attributes(int dir_fd, const char *path, unsigned flags, struct attributes change)
{
    return (int)syscall(SYS_mount_setattr, dir_fd, path, flags, &change, sizeof change);
}

static int copy_tree(int source, const char *path, unsigned attributes, struct err *err)
{
    AUTO_FD tree = (int)syscall(SYS_open_tree, source, "",
                                CLONE_TREE | WHOLE_TREE | AT_EMPTY_PATH | O_CLOEXEC);
    /* Private, or what we mount on the copy would appear on the host too. */
    struct attributes change = {.set = attributes, .propagation = MS_PRIVATE};
    if (tree < 0 || set_attributes(tree, "", AT_EMPTY_PATH | WHOLE_TREE, change) < 0)
        return err_sys(err, "copy the mount of %s", path);
    return fd_take(&tree);
}

int mount_over(int tree, int point, const char *path, struct err *err)
{
    return syscall(SYS_move_mount, tree, "", point, "", FROM_DESCRIPTOR | TO_DESCRIPTOR) < 0
               ? err_sys(err, "mount %s", path)
               : 0;
}

int mount_copy(int dir_fd, const char *path, unsigned attributes, struct err *err)
{
    AUTO_FD source = fd_open_real(dir_fd, path, O_PATH);
    return source < 0 ? err_sys(err, "open %s", path) : copy_tree(source, path, attributes, err);
}

int mount_over_itself(int fd, const char *path, unsigned attributes, struct err *err)
{
    AUTO_FD tree = copy_tree(fd, path, attributes, err);
    return tree < 0 ? tree : mount_over(tree, fd, path, err);
}

/* The kernel takes a mapping only as a user namespace, and makes one only for a process. */
static int open_mapping(const struct stat *owner, const struct plan_settings *settings,
                        struct err *err)
{
    AUTO_FD proc = open("/proc", O_PATH | O_CLOEXEC);
    int alive[2];
    if (proc < 0 || pipe2(alive, O_CLOEXEC) < 0)
        return err_sys(err, "prepare a user mapping");
    pid_t pid = process_clone(CLONE_NEWUSER);
    if (pid == 0) {
        char end;
        /* Other threads' descriptors too, whose closing someone may be waiting for. */
        _exit(fd_close_others(alive, 1) < 0 || read(alive[0], &end, 1) != 0);
    }
    int rc = pid < 0 ? err_sys(err, "make a user namespace") : 0;
    char name[16], path[32];
    snprintf(name, sizeof name, "%d", pid);
    snprintf(path, sizeof path, "%d/ns/user", pid);
    if (rc == 0)
        rc = process_map_ids(proc, name, owner->st_uid, settings->uid, owner->st_gid, settings->gid,
                             err);
    if (rc == 0 && (rc = openat(proc, path, O_RDONLY | O_CLOEXEC)) < 0)
        rc = err_sys(err, "open a user namespace");
    fd_close_each(alive, 2);
    if (pid > 0 && kill(pid, SIGKILL) == 0) /* another thread's child may hold the pipe */
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return rc;
}

/* Nearly every tree has the same owner as the one before, and a mapping costs a fork. Returns a
 * descriptor of the caller's own. */
static int find_mapping(const struct stat *owner, const struct plan_settings *settings,
                        struct err *err)
{
    static struct {
        pthread_mutex_t lock;
        id_t ids[4];
        int fd;
    } last = {PTHREAD_MUTEX_INITIALIZER, .fd = -1};

    id_t ids[] = {owner->st_uid, owner->st_gid, settings->uid, settings->gid};
    pthread_mutex_lock(&last.lock);
    if (last.fd < 0 || memcmp(last.ids, ids, sizeof ids) != 0) {
        fd_close(&last.fd);
        memcpy(last.ids, ids, sizeof ids);
        last.fd = open_mapping(owner, settings, err);
    }
    int fd = last.fd;
    if (fd >= 0 && (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        fd = err_sys(err, "hold a user mapping");
    pthread_mutex_unlock(&last.lock);
    return fd;
}

int mount_map_owner(int tree_fd, const struct plan_settings *settings, struct err *err)
{
    struct stat owner;
    if (fstat(tree_fd, &owner) < 0)
        return err_sys(err, "find a folder's owner");
    AUTO_FD mapping = find_mapping(&owner, settings, err);
    if (mapping < 0)
        return mapping;
    struct attributes change = {.set = TREE_ID_MAPPED, .userns_fd = (uint64_t)mapping};
    return set_attributes(tree_fd, "", AT_EMPTY_PATH | WHOLE_TREE, change) < 0
               ? err_sys(err, "make an idmapped mount")
               : 0;
}

int mount_attach(int tree_fd, int dir_fd, const char *path, struct err *err)
{
    AUTO_FD point = fd_open_real(dir_fd, path, O_PATH);
    return point < 0 ? err_sys(err, "mount %s", path) : mount_over(tree_fd, point, path, err);
}

int mount_make_point(int tree_fd, int dir_fd, const char *path, struct err *err)
{
    struct stat info;
    if (fstat(tree_fd, &info) < 0)
        return err_sys(err, "examine %s", path);
    AUTO_FREE char *parent = path_parent(path);
    int rc = path_make_dirs(dir_fd, S_ISDIR(info.st_mode) ? path : parent, 0755);
    if (rc == 0 && !S_ISDIR(info.st_mode) && mknodat(dir_fd, path, S_IFREG | 0444, 0) < 0 &&
        errno != EEXIST)
        rc = -errno;
    return rc < 0 ? err_set(err, rc, "make a mount point for %s: %s", path, strerror(-rc)) : 0;
}

int mount_tmpfs(const char *path, unsigned long flags, const char *options, struct err *err)
{
    return mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV | flags, options) < 0
               ? err_sys(err, "mount a tmpfs on %s", path)
               : 0;
}

int mount_make_read_only(int dir_fd, const char *path, struct err *err)
{
    return set_attributes(dir_fd, path, 0, (struct attributes){.set = TREE_READ_ONLY}) < 0
               ? err_sys(err, "make %s read-only", path)
               : 0;
}
