#include "session/paths.h"

#include "base/path.h"
#include "base/text.h"
#include "run/staging.h"

#include <string.h>

struct workspace paths_workspace(const struct session_parts *parts)
{
    return staging_workspace(parts->setup, parts->box);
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

int paths_too_large(const char *path, const char *bound, uint64_t bytes, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    return err_refuse(err, ERR_TOO_LARGE, "%.200s: larger than %s, %s", path, bound,
                      text_size(size, bytes));
}
