#include "session/paths.h"

#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

struct workspace paths_workspace(const struct session_parts *parts)
{
    return (struct workspace){box_workspace_fd(parts->box), &box_plan(parts->box)->settings};
}

char *paths_relative(const struct session_parts *parts, const char *path, struct err *err)
{
    const char *top = box_folders(parts->box)->workspace;
    AUTO_FREE char *full = path_absolute(top, path && path[0] ? path : ".");
    if (strcmp(full, top) == 0)
        return mem_strdup(".");
    if (path_within(full, top) && path_is_plain(full + strlen(top) + 1))
        return mem_strdup(full + strlen(top) + 1);
    err_refuse(err, ERR_INVALID, "\"%.200s\" is not a path inside the workspace", path);
    return NULL;
}

int paths_explain(int code, const char *path, struct err *err)
{
    static const struct {
        int code;
        enum err_kind kind;
        const char *text;
    } table[] = {
        {ENOENT, ERR_NOT_FOUND, "No such file or directory"},
        {ELOOP, ERR_INVALID, "it is, or passes through, a link"},
        {EXDEV, ERR_INVALID, "it is, or passes through, a link"},
        {ENXIO, ERR_INVALID, "it is not a regular file"},
        {EISDIR, ERR_INVALID, "it is a folder"},
        {ENOTDIR, ERR_INVALID, "a part of it is not a folder"},
        {ENAMETOOLONG, ERR_INVALID, "the name is too long"},
        {EACCES, ERR_FORBIDDEN, "Permission denied"},
        {EPERM, ERR_FORBIDDEN, "the policy protects it"},
        {EROFS, ERR_FORBIDDEN, "the policy protects it"},
        {EBUSY, ERR_FORBIDDEN, "the policy protects it"},
        {ENOSPC, ERR_TOO_LARGE, "limits.disk leaves no room for it"},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].code == -code)
            return err_refuse(err, table[i].kind, "%.200s: %s", path, table[i].text);
    return err_set(err, code, "%.200s: %s", path, strerror(-code));
}

int paths_too_large(const char *path, const char *bound, uint64_t bytes, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    return err_refuse(err, ERR_TOO_LARGE, "%.200s: larger than %s, %s", path, bound,
                      text_size(size, bytes));
}
