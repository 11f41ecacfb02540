#include "run/workspace.h"

#include "base/fd.h"
#include "base/path.h"
#include "sandbox/process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct timespec workspace_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}

int workspace_act_as_run(const struct plan_settings *settings, bool acting)
{
    if (!settings->switch_user)
        return 0;
    uid_t uid = acting ? settings->uid : geteuid();
    setfsgid(acting ? settings->gid : getegid());
    setfsuid(uid);
    return (uid_t)setfsuid((uid_t)-1) == uid ? 0 : -EPERM;
}

int workspace_act_as_bare_run(const struct plan_settings *settings, bool acting)
{
    static const uint32_t over_files = CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) |
                                       CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_FOWNER);
    /* A change of user suspends them by itself. */
    return settings->switch_user ? workspace_act_as_run(settings, acting)
                                 : process_suspend_capabilities(over_files, acting);
}

static int open_as_owner(int parent, const char *name, int flags)
{
    struct stat info;
    AUTO_FD named = fd_open_beneath(parent, name, O_PATH | (flags & O_DIRECTORY), 0);
    if (named < 0 || fstat(named, &info) < 0)
        return -errno;
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return -ENXIO;
    mode_t needed = S_ISDIR(info.st_mode) ? S_IRWXU : flags & O_WRONLY ? S_IWUSR : S_IRUSR;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", named);
    bool widened = (info.st_mode & needed) != needed && chmod(path, info.st_mode | needed) == 0;
    int fd = open(path, flags | O_CLOEXEC);
    fd = fd < 0 ? -errno : fd;
    if (widened && !S_ISDIR(info.st_mode))
        chmod(path, info.st_mode);
    return fd;
}

int workspace_open_as_owner(const struct workspace *workspace, int parent, const char *name,
                            int flags)
{
    int fd = workspace_act_as_run(workspace->settings, true);
    if (fd == 0)
        fd = open_as_owner(parent, name, flags);
    workspace_act_as_run(workspace->settings, false);
    return fd;
}

int workspace_open_private(int scratch_fd, const char *path)
{
    if (scratch_fd >= 0)
        return fd_open_beneath(scratch_fd, path_name(path), O_PATH | O_DIRECTORY, 0);
    int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int make_folders(int top, const char *path, struct strlist *made)
{
    AUTO_FD dir = -1;
    for (const char *name = path, *slash; (slash = strchr(name, '/')); name = slash + 1) {
        AUTO_FREE char *part = mem_copy(name, (size_t)(slash - name));
        int parent = dir < 0 ? top : dir;
        if (mkdirat(parent, part, 0777) == 0)
            strlist_push(made, mem_copy(path, (size_t)(slash - path)));
        else if (errno != EEXIST)
            return -errno;
        int next = fd_open_beneath(parent, part, O_PATH | O_DIRECTORY, 0);
        fd_close(&dir);
        if ((dir = next) < 0)
            return dir;
    }
    return dir < 0 ? -ENOENT : fd_take(&dir);
}

int workspace_open_parent(const struct workspace *workspace, const char *path, struct strlist *made)
{
    AUTO_FREE char *parent = mem_printf("%.*s.", (int)(path_name(path) - path), path);
    int fd = fd_open_beneath(workspace->fd, parent, O_PATH | O_DIRECTORY, 0);
    return fd == -ENOENT && made ? make_folders(workspace->fd, path, made) : fd;
}

static int open_regular(const struct workspace *workspace, const char *path, int flags)
{
    AUTO_FD fd = fd_open_beneath(workspace->fd, path, flags, 0666);
    if (fd == -ENOENT && (flags & O_CREAT)) {
        AUTO_STRLIST made = {0};
        AUTO_FD parent = make_folders(workspace->fd, path, &made);
        fd = parent < 0 ? parent : fd_open_beneath(parent, path_name(path), flags, 0666);
    }
    struct stat info;
    if (fd >= 0 && (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode)))
        return -ENXIO;
    return fd_take(&fd);
}

int workspace_open(const struct workspace *workspace, const char *path, int flags)
{
    int fd = workspace_act_as_run(workspace->settings, true);
    if (fd == 0)
        fd = open_regular(workspace, path, flags);
    workspace_act_as_run(workspace->settings, false);
    return fd;
}

bool workspace_holds(const struct workspace *workspace, const char *path, struct bytes content)
{
    AUTO_FD fd = workspace_open(workspace, path, O_RDONLY);
    AUTO_BUF found = buf_with_max(content.len);
    return fd >= 0 && fd_read_all(fd, &found) == 0 && found.len == content.len &&
           (!content.len || memcmp(found.data, content.data, content.len) == 0);
}

/* A guard is a mount point, which stops a rename only in the sandbox's own mount namespace, and
 * which is gone once the host has replaced the file. So these two go by names. */
bool workspace_guards(const struct workspace *workspace, const char *path)
{
    if (!workspace->guarded || !workspace->guarded->count)
        return false;
    AUTO_FREE char *full = path_absolute(workspace->path, path);
    return path_holder(workspace->guarded, full);
}

bool workspace_hides(const struct workspace *workspace, const char *path)
{
    if (!workspace->hidden || !workspace->hidden->count)
        return false;
    AUTO_FREE char *full = path_absolute(workspace->path, path);
    return path_holder(workspace->hidden, full);
}

bool workspace_pins(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *full = path_absolute(workspace->path, path);
    for (size_t i = 0; workspace->guarded && i < workspace->guarded->count; i++)
        if (path_within(workspace->guarded->items[i], full))
            return true;
    return workspace_guards(workspace, path);
}

int workspace_explain(const struct workspace *workspace, int code, const char *path,
                      struct err *err)
{
    static const struct {
        int code;
        enum err_kind kind;
        const char *text;
    } refusals[] = {
        {ELOOP, ERR_INVALID, "it is, or passes through, a link"},
        {EXDEV, ERR_INVALID, "it is, or passes through, a link"},
        {ENXIO, ERR_INVALID, "it is not a regular file"},
        {EISDIR, ERR_INVALID, "it is a folder"},
        {ENOTDIR, ERR_INVALID, "a part of it is not a folder"},
        {ENAMETOOLONG, ERR_INVALID, "the name is too long, or it lies too deep"},
        {EEXIST, ERR_INVALID, "something else has that name"},
        {ENOTEMPTY, ERR_INVALID, "it is a folder that is not empty"},
        {ENOENT, ERR_NOT_FOUND, "No such file or directory"},
        {EACCES, ERR_FORBIDDEN, "Permission denied"},
        {EPERM, ERR_FORBIDDEN, "the policy protects it"},
        {EROFS, ERR_FORBIDDEN, "the policy protects it"},
        {EBUSY, ERR_FORBIDDEN, "the policy protects it"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (refusals[i].code == -code)
            return err_refuse(err, refusals[i].kind, "%.200s: %s", path, refusals[i].text);
    if (code == -ENOSPC && workspace->own_disk)
        return err_refuse(err, ERR_TOO_LARGE, "%.200s: limits.disk leaves no room for it", path);
    return err_set(err, code, "%.200s: %s", path,
                   code == -ENOSPC   ? "the host's disk is full"
                   : code == -EDQUOT ? "the quota on the host's disk is used up"
                                     : strerror(-code));
}
