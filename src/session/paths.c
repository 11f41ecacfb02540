#include "session/paths.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "run/staging.h"
#include "sandbox/process.h"
#include <fcntl.h>

#include <linux/capability.h>
#include <string.h>

struct workspace paths_workspace(const struct session_parts *parts)
{
    return staging_workspace(parts->setup, parts->box);
}

char *paths_relative(const struct session_parts *parts, const char *path, struct err *err)
{
    const char *top = box_folders(parts->box)->workspace;
    AUTO_FREE char *name = text_unspell_name(path && path[0] ? path : ".");
    AUTO_FREE char *full = path_absolute(top, name);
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

int place_find(const struct session_parts *parts, const char *path, struct place **out,
               struct err *err)
{
    char *name = paths_relative(parts, path, err);
    if (!name)
        return -EINVAL;
    struct workspace workspace = paths_workspace(parts);
    if (workspace_hides(&workspace, name)) {
        int rc = err_refuse(err, ERR_FORBIDDEN, "%.200s: filesystem.hide keeps it back", name);
        free(name);
        return rc;
    }
    *out = mem_alloc(sizeof **out);
    **out = (struct place){workspace, name, !parts->setup->layout.work_dir && !workspace.own_disk};
    return 0;
}

void place_drop(struct place **place)
{
    if (*place)
        free((*place)->name);
    free(mem_take(place));
}

int place_act_as_run(const struct place *place, bool acting)
{
    static const uint32_t over_files = CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) |
                                       CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_FOWNER);
    const struct plan_settings *settings = place->workspace.settings;
    /* A change of user suspends them by itself. */
    return settings->switch_user ? workspace_act_as_run(settings, acting)
                                 : process_suspend_capabilities(over_files, acting);
}

int place_explain(const struct place *place, int code, const char *name, struct err *err)
{
    return code < 0 ? workspace_explain(&place->workspace, code, name, err) : 0;
}

int place_walk(const struct place *place, struct tree_walk **walk, struct tree_entry *top,
               struct err *err)
{
    int rc = workspace_open_parent(&place->workspace, place->name, NULL);
    if (rc >= 0)
        rc = tree_walk_next(*walk = tree_walk_new(rc, place->name), top);
    return place_explain(place, rc, place->name, err);
}

int paths_check_cwd(const struct session_parts *parts, const char *cwd, struct err *err)
{
    if (!cwd || !cwd[0] || cwd[0] == '/')
        return 0;
    AUTO_FD folder = fd_open_beneath(box_workspace_fd(parts->box), cwd, O_PATH | O_DIRECTORY, 0);
    /* Where a link or ".." leads is for the sandbox to find out. */
    if (folder == -ENOENT || folder == -ENOTDIR)
        return err_refuse(err, ERR_NOT_FOUND, "cwd: the workspace has no folder \"%.200s\"", cwd);
    return 0;
}
