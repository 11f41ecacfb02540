#include "planner/home.h"

#include "base/fd.h"
#include "base/path.h"
#include "planner/host_writes.h"
#include "planner/path_trace.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where the user's own programs keep what they run or trust. A folder inside one is fine. */
static const char *const users_folders[] = {
    ".cache", ".cargo", ".config", ".gnupg",       ".gradle",      ".local",
    ".m2",    ".npm",   ".rustup", ".local/share", ".local/state", ".ssh",
};

bool home_is_or_holds_one(const char *path)
{
    AUTO_FREE char *ours = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
    AUTO_FREE char *parent = path_parent(path);
    return (ours && path_within(ours, path)) || path_within("/home", path) ||
           strcmp(path, "/root") == 0 || strcmp(parent, "/home") == 0;
}

static int check_unused(const char *given, const char *real, struct err *err)
{
    if (home_is_or_holds_one(real))
        return err_refuse(err, ERR_INVALID,
                          "home: %s is or holds a user's home, with its keys and start-up files; "
                          "name a folder that is for runs alone",
                          given);
    AUTO_STRLIST used = {0};
    AUTO_STRLIST tops = {0};
    strlist_add(&tops, real);
    path_list_folders(getenv("PATH"), &used);
    for (size_t i = 0; getenv("HOME") && i < COUNT_OF(users_folders); i++)
        strlist_push(&used, path_absolute(getenv("HOME"), users_folders[i]));
    for (size_t i = 0; i < used.count; i++)
        if (host_writes_decides(&tops, used.items[i])) /* a run can make one that is missing */
            return err_refuse(err, ERR_INVALID,
                              "home: a run could change %s, which your own programs rely on; name "
                              "a folder that is for runs alone",
                              used.items[i]);
    return 0;
}

/* It may lie in a repository, and is no part of that. */
static void hide_from_git(const char *real)
{
    AUTO_FD folder = fd_open_real(AT_FDCWD, real, O_PATH | O_DIRECTORY);
    AUTO_FD file = fd_open_beneath(folder, ".gitignore", O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (file >= 0)
        fd_write_all(file, "*\n", 2);
}

/* `missing` is a real path but for its last name. */
static int make_folder(const char *missing)
{
    AUTO_FREE char *above = path_parent(missing);
    AUTO_FD parent = fd_open_real(AT_FDCWD, above, O_PATH | O_DIRECTORY);
    if (parent < 0)
        return parent;
    return mkdirat(parent, path_name(missing), 0700) < 0 && errno != EEXIST ? -errno : 0;
}

/* Makes the first folder that the way lacks. A run's link would choose where. */
static int extend(const char *home, const struct strlist *changeable, struct err *err)
{
    AUTO_TRACE way = path_trace(home);
    for (size_t i = 0; i < way.links.count; i++)
        if (path_holder(changeable, way.links.items[i]))
            return err_refuse(err, ERR_INVALID,
                              "home: %s passes through the link %s, which a run could replace or "
                              "which leads nowhere; name it by its real path",
                              home, way.links.items[i]);
    int rc = way.error == ENOENT ? make_folder(way.end) : -way.error;
    return rc < 0 ? err_refuse(err, ERR_INVALID, "home: can't make %s: %s", home, strerror(-rc))
                  : 0;
}

int home_make(const char *home, struct strlist *changeable, struct err *err)
{
    if (!home)
        return 0;
    struct stat info;
    size_t steps = 0;
    for (; stat(home, &info) < 0; steps++) {
        int rc = steps < strlen(home) ? extend(home, changeable, err)
                                      : err_set(err, -EAGAIN, "home: %s keeps changing", home);
        if (rc < 0)
            return rc;
    }
    AUTO_FREE char *real = realpath(home, NULL);
    if (!real || !S_ISDIR(info.st_mode))
        return err_refuse(err, ERR_INVALID, "home: %s is not a folder", home);
    if (steps)
        hide_from_git(real);
    strlist_add_unique(changeable, real);
    return check_unused(home, real, err);
}

int home_open_own(const char *real)
{
    struct stat info;
    AUTO_FD folder = fd_open_real(AT_FDCWD, real, O_PATH | O_DIRECTORY);
    if (folder >= 0 && (fstat(folder, &info) < 0 || info.st_uid != geteuid()))
        return -EPERM;
    return fd_take(&folder);
}
