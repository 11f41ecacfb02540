#include "base/whole_file.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A rename asks only for the folder, so the file's own protection is looked at here. */
static int check_replaceable(int folder, const char *name, const struct statx *old)
{
    if (S_ISDIR(old->stx_mode))
        return -EISDIR;
    if (old->stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -EBUSY;
    if (!S_ISREG(old->stx_mode))
        return 0;
    if (!(old->stx_mode & S_IWUSR))
        return -EACCES;
    return faccessat(folder, name, W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

/* Only root can give a file away, and some file systems keep no modes. */
static void imitate(int fd, const struct statx *old)
{
    mode_t mode = old->stx_mode & 0777;
    /* Our own group must not come by the rights of the old one. */
    if (fchown(fd, old->stx_uid, old->stx_gid) < 0 && fchown(fd, (uid_t)-1, old->stx_gid) < 0)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    fchmod(fd, mode);
}

static int name_draft(struct whole_file *file, int folder, const char *name, struct statx *old)
{
    file->draft[0] = '\0';
    if (name && statx(folder, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, old) < 0 &&
        errno != ENOENT)
        return -errno;
    int rc = check_replaceable(folder, name, old);
    if (rc < 0)
        return rc;
    char id[CODEC_UUID_SIZE];
    codec_uuid(id);
    snprintf(file->draft, sizeof file->draft, WHOLE_FILE_PREFIX "%s", id);
    return 0;
}

int whole_file_begin_link(struct whole_file *file, int folder, const char *name, const char *target)
{
    int rc = name_draft(file, folder, name, &(struct statx){0});
    if (rc < 0 || symlinkat(target, folder, file->draft) == 0)
        return rc;
    file->draft[0] = '\0';
    return -errno;
}

int whole_file_begin(struct whole_file *file, int folder, const char *name)
{
    struct statx old = {0};
    int rc = name_draft(file, folder, name, &old);
    if (rc < 0)
        return rc;
    int fd = fd_open_beneath(folder, file->draft, O_WRONLY | O_CREAT | O_EXCL,
                             S_ISREG(old.stx_mode) ? 0600 : 0666);
    if (fd < 0)
        file->draft[0] = '\0';
    else if (S_ISREG(old.stx_mode))
        imitate(fd, &old);
    return fd;
}

int whole_file_close(int *fd)
{
    return close(fd_take(fd)) < 0 ? -errno : 0;
}

static int take_name(struct whole_file *file, int folder, const char *name, unsigned flags)
{
    if (renameat2(folder, file->draft, folder, name, flags) < 0)
        return -errno;
    file->draft[0] = '\0';
    return 0;
}

int whole_file_replace(struct whole_file *file, int folder, const char *name)
{
    return take_name(file, folder, name, 0);
}

int whole_file_add(struct whole_file *file, int folder, const char *name)
{
    int rc = take_name(file, folder, name, RENAME_NOREPLACE);
    /* NFS lacks that flag, and FAT lacks links. */
    if (rc == -EINVAL && (rc = linkat(folder, file->draft, folder, name, 0) < 0 ? -errno : 0) == 0)
        whole_file_discard(file, folder);
    return rc;
}

void whole_file_discard(struct whole_file *file, int folder)
{
    if (file->draft[0])
        unlinkat(folder, file->draft, 0);
    file->draft[0] = '\0';
}

/* Not with O_TMPFILE, which a container's overlay lacks. */
int whole_file_nameless(const char *folder)
{
    AUTO_FREE char *name = mem_printf("%s/" WHOLE_FILE_PREFIX "XXXXXX", folder);
    AUTO_FD fd = mkostemp(name, O_CLOEXEC);
    return fd < 0 || unlink(name) < 0 ? -errno : fd_take(&fd);
}
