#include "changeset/private_copy.h"

#include "base/fd.h"
#include "base/text.h"
#include "changeset/walk.h"

#include <fcntl.h>
#include <unistd.h>

struct copier {
    const struct private_copy_order *order;
    struct ledger *baseline;
    struct walk walk;
    struct err *err;
};

/* An entry of the host's folder, and the folder that its copy goes in. */
struct source {
    int from, to;
    const char *name;
    struct stat info;
};

static int fail(const struct copier *copier)
{
    return err_sys(copier->err, "copy %s for the review", copier->walk.path);
}

/* It may have gone since it was listed. What we can't read, a run couldn't either. */
static int skip_or_fail(const struct copier *copier)
{
    return errno == ENOENT || errno == EACCES ? 0 : fail(copier);
}

static int note(struct copier *copier, const struct stat *copy, const struct stat *original)
{
    return ledger_add(copier->baseline, copier->walk.path, file_state_of(copy),
                      file_state_of(original), copier->err);
}

/* Build tools go by the times. */
static int imitate(const struct copier *copier, int fd, const struct stat *info, struct stat *copy)
{
    const struct private_copy_order *order = copier->order;
    mode_t mode = info->st_mode & 0777;
    if ((order->uid != (uid_t)-1 && fchown(fd, order->uid, order->gid) < 0) ||
        futimens(fd, (struct timespec[]){info->st_atim, info->st_mtim}) < 0 || fstat(fd, copy) < 0)
        return -1;
    return (copy->st_mode & 07777) != mode && (fchmod(fd, mode) < 0 || fstat(fd, copy) < 0) ? -1
                                                                                            : 0;
}

static int copy_file(struct copier *copier, struct source *source)
{
    AUTO_FD from = fd_open_beneath(source->from, source->name, O_RDONLY, 0);
    if (from < 0 || fstat(from, &source->info) < 0)
        return skip_or_fail(copier);
    if (!S_ISREG(source->info.st_mode) || file_is_foreign(&source->info, copier->order->folder_fd))
        return 0;
    AUTO_FD to = openat(source->to, source->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        source->info.st_mode & 0777);
    struct stat copy;
    if (to < 0 || file_copy(from, to, &source->info) < 0 ||
        imitate(copier, to, &source->info, &copy) < 0)
        return fail(copier);
    return note(copier, &copy, &source->info);
}

static int copy_link(struct copier *copier, const struct source *source)
{
    AUTO_FREE char *target = mem_alloc(PATH_MAX + 1);
    if (readlinkat(source->from, source->name, target, PATH_MAX) < 0)
        return skip_or_fail(copier);
    const struct timespec times[] = {source->info.st_atim, source->info.st_mtim};
    const struct private_copy_order *order = copier->order;
    struct stat copy;
    if (symlinkat(target, source->to, source->name) < 0 ||
        fchownat(source->to, source->name, order->uid, order->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        utimensat(source->to, source->name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(source->to, source->name, &copy, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(copier);
    return note(copier, &copy, &source->info);
}

static int copy_entries(struct copier *copier, DIR *from, int to);

static int copy_folder(struct copier *copier, const struct source *source)
{
    if (file_is_foreign(&source->info, copier->order->folder_fd))
        return 0;
    if (!walk_can_enter(copier->walk.path))
        return err_refuse(copier->err, ERR_TOO_LARGE, "folders are nested too deeply to review: %s",
                          copier->walk.path);
    AUTO_DIR from = fd_open_dir(source->from, source->name);
    if (!from)
        return skip_or_fail(copier);
    if (mkdirat(source->to, source->name, 0700) < 0)
        return fail(copier);
    AUTO_FD to = fd_open_beneath(source->to, source->name, O_RDONLY | O_DIRECTORY, 0);
    int rc = to < 0 ? fail(copier) : note(copier, &source->info, &source->info);
    if (rc < 0 || (rc = copy_entries(copier, from, to)) < 0)
        return rc;
    struct stat copy;
    return imitate(copier, to, &source->info, &copy) < 0 ? fail(copier) : 0;
}

static int copy_entry(struct copier *copier, struct source *source, unsigned char type)
{
    source->info.st_mode = DTTOIF(type);
    if (type != DT_REG &&
        fstatat(source->from, source->name, &source->info, AT_SYMLINK_NOFOLLOW) < 0)
        return skip_or_fail(copier);
    mode_t mode = source->info.st_mode;
    if (gitignore_matches(copier->order->hide, copier->walk.path, S_ISDIR(mode)) ||
        text_starts(source->name, STAGING_PREFIX))
        return 0;
    if (S_ISDIR(mode))
        return copy_folder(copier, source);
    if (S_ISLNK(mode))
        return copy_link(copier, source);
    return S_ISREG(mode) ? copy_file(copier, source) : 0;
}

static int copy_entries(struct copier *copier, DIR *from, int to)
{
    size_t len = copier->walk.len;
    for (struct dirent *entry; errno = 0, (entry = fd_next_entry(from));) {
        if (*copier->order->is_unwanted)
            return err_set(copier->err, -ECANCELED, "the copy is no longer wanted");
        walk_to(&copier->walk, len, entry->d_name);
        int rc =
            copy_entry(copier, &(struct source){dirfd(from), to, entry->d_name}, entry->d_type);
        if (rc < 0)
            return rc;
    }
    return errno ? fail(copier) : 0;
}

int private_copy_make(const struct private_copy_order *order, struct ledger *baseline,
                      struct err *err)
{
    struct copier copier = {order, baseline, .err = err};
    AUTO_DIR top = fd_open_dir(order->folder_fd, ".");
    int rc = top ? copy_entries(&copier, top, order->tree_fd) : fail(&copier);
    ledger_sort(baseline);
    return rc;
}
