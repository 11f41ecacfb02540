#include "cli/operand.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINKS_MAX 40

/* A path that is being resolved, one name at a time. */
struct way {
    struct strlist writable;
    char *real; /* so far; the root is "" */
    char *rest;
    unsigned links;
    bool exposed; /* it has been through something writable */
};

static void way_free(struct way *way)
{
    strlist_free(&way->writable);
    free(way->real);
    free(way->rest);
}

static void replace(char **text, char *with)
{
    free(*text);
    *text = with;
}

/* One that is missing is the engine's to refuse. */
static void add_writable(struct way *way, const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    if (real)
        strlist_push(&way->writable, real);
}

/* A name that does not exist yet is taken as it is. */
static int enter(struct way *way, const char *name, struct err *err)
{
    AUTO_FREE char *next = mem_printf("%s/%s", way->real, name);
    bool writable = path_holder(&way->writable, next) != NULL;
    way->exposed |= writable;
    char target[PATH_MAX];
    ssize_t len = readlink(next, target, sizeof target - 1);
    if (len < 0 && errno != EINVAL && errno != ENOENT)
        return err_sys(err, "%s", next);
    if (len < 0) {
        replace(&way->real, mem_take(&next));
        return 0;
    }
    if (writable)
        return err_set(err, -ELOOP,
                       "it passes through the link %s, which a run could have made; if you trust "
                       "where that leads, name it by its real path",
                       next);
    if (++way->links > LINKS_MAX)
        return err_set(err, -ELOOP, "%s", strerror(ELOOP));
    target[len] = '\0';
    if (target[0] == '/')
        way->real[0] = '\0';
    replace(&way->rest, mem_printf("%s/%s", target, way->rest));
    return 0;
}

static int step(struct way *way, struct err *err)
{
    size_t len = strcspn(way->rest, "/");
    AUTO_FREE char *name = mem_copy(way->rest, len);
    replace(&way->rest, mem_strdup(way->rest + len + strspn(way->rest + len, "/")));
    char *slash = strrchr(way->real, '/');
    if (slash && strcmp(name, "..") == 0)
        *slash = '\0';
    return path_is_plain(name) ? enter(way, name, err) : 0;
}

/* Leaves `exposed` false, at no cost, under a policy that lets runs write nothing of the host's. */
static int resolve(struct way *way, const struct policy *policy, const char *path, struct err *err)
{
    add_writable(way, policy ? policy->work_dir : NULL);
    add_writable(way, policy ? policy->home : NULL);
    for (size_t i = 0; policy && i < policy->write.count; i++)
        add_writable(way, policy->write.items[i]);
    if (!way->writable.count || !*path)
        return 0;
    way->real = path[0] == '/' ? mem_strdup("") : getcwd(NULL, 0);
    if (!way->real)
        return err_sys(err, "the current folder");
    if (strcmp(way->real, "/") == 0)
        way->real[0] = '\0';
    way->exposed = path_holder(&way->writable, way->real) != NULL;
    way->rest = mem_strdup(path);
    int rc = 0;
    while (rc == 0 && *way->rest)
        rc = step(way, err);
    if (!*way->real)
        replace(&way->real, mem_strdup("/"));
    return rc;
}

static int explained(int fd, struct err *err)
{
    return fd < 0 ? err_set(err, fd, "%s", strerror(-fd)) : fd;
}

static int open_plainly(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

/* A run may be at work now, so what was found to have no link is opened in a way that takes none,
 * and that a FIFO can't hold up. */
int operand_open_file(const struct policy *policy, const char *path, struct err *err)
{
    CLEANUP(way_free) struct way way = {0};
    int rc = resolve(&way, policy, path, err);
    if (rc < 0)
        return rc;
    if (!way.exposed)
        return explained(open_plainly(path, O_RDONLY), err);
    AUTO_FD fd = fd_open_real(AT_FDCWD, way.real, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    if (fd < 0)
        return explained(fd, err);
    if (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return err_set(err, -EINVAL,
                       "it is not a regular file, and a run could have made it; give a file, or "
                       "pipe the code to -");
    return fd_take(&fd);
}

static int make_real_folder(const char *real)
{
    int fd = fd_open_real(AT_FDCWD, real, O_PATH | O_DIRECTORY);
    if (fd != -ENOENT || strcmp(real, "/") == 0)
        return fd;
    AUTO_FREE char *above = path_parent(real);
    AUTO_FD parent = make_real_folder(above);
    if (parent < 0)
        return parent;
    if (mkdirat(parent, path_name(real), 0777) < 0 && errno != EEXIST)
        return -errno;
    return fd_open_beneath(parent, path_name(real), O_PATH | O_DIRECTORY, 0);
}

int operand_open_folder(const struct policy *policy, const char *path, struct err *err)
{
    CLEANUP(way_free) struct way way = {0};
    int rc = resolve(&way, policy, path, err);
    if (rc < 0)
        return rc;
    if (way.exposed)
        return explained(make_real_folder(way.real), err);
    rc = path_make_dirs(AT_FDCWD, path, 0777);
    return explained(rc < 0 ? rc : open_plainly(path, O_PATH | O_DIRECTORY), err);
}
