#include "base/path.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_within(const char *path, const char *top)
{
    size_t len = strcmp(top, "/") == 0 ? 0 : strlen(top);
    return strncmp(path, top, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

const char *path_holder(const struct strlist *tops, const char *path)
{
    for (size_t i = 0; i < tops->count; i++)
        if (path_within(path, tops->items[i]))
            return tops->items[i];
    return NULL;
}

bool path_is_plain(const char *path)
{
    for (const char *part = path;; part++) {
        size_t len = strcspn(part, "/");
        if (len <= 2 && strspn(part, ".") == len)
            return false;
        part += len;
        if (!*part)
            return true;
    }
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return mem_strdup(".");
    return mem_copy(path, slash == path ? 1 : (size_t)(slash - path));
}

char *path_absolute(const char *base, const char *path)
{
    AUTO_FREE char *current = path[0] == '/' || base ? NULL : getcwd(NULL, 0);
    const char *start = path[0] == '/' ? "" : base ? base : current ? current : "";
    char *joined = mem_printf("/%s/%s", start, path);
    char *out = joined;
    for (const char *part = joined; *part;) {
        part += strspn(part, "/");
        size_t len = strcspn(part, "/");
        if (len > 1 || (len == 1 && part[0] != '.')) {
            *out++ = '/';
            memmove(out, part, len);
            out += len;
        }
        part += len;
    }
    out[out == joined] = '\0';
    return joined;
}

void path_list_folders(const char *list, struct strlist *folders)
{
    AUTO_FREE char *copy = mem_strdup(list);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));)
        if (folder[0] == '/')
            strlist_push(folders, path_absolute(NULL, folder));
}

char *path_search(const char *name, const char *folders)
{
    for (const char *folder = folders; folder && *folder;) {
        size_t len = strcspn(folder, ":");
        AUTO_FREE char *path = mem_printf("%.*s/%s", (int)len, folder, name);
        struct stat info;
        if (len && folder[0] == '/' && stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
            (info.st_mode & 0111))
            return path_absolute(NULL, path);
        folder += len + (folder[len] == ':');
    }
    return NULL;
}

char *path_user_dir(const char *variable, const char *fallback)
{
    const char *chosen = getenv(variable);
    if (chosen && chosen[0] == '/')
        return mem_printf("%s/fumehood", chosen);
    const char *home = getenv("HOME");
    return home && home[0] == '/' ? mem_printf("%s/%s/fumehood", home, fallback) : NULL;
}

int path_make_dirs(int dir_fd, const char *path, mode_t mode)
{
    if (mkdirat(dir_fd, path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !strchr(path, '/'))
        return -errno;
    AUTO_FREE char *parent = path_parent(path);
    int rc = path_make_dirs(dir_fd, parent, mode);
    if (rc < 0)
        return rc;
    return mkdirat(dir_fd, path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}
