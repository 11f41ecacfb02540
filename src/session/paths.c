#include "session/paths.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/view.h"
#include "run/staging.h"

#include <fcntl.h>
#include <string.h>

struct workspace paths_workspace(const struct session_parts *parts)
{
    return staging_workspace(parts->setup, parts->box);
}

char *paths_translate(const struct session_parts *parts, const char *path)
{
    const struct box_folders *folders = box_folders(parts->box);
    if (!parts->setup->layout.user_home || !path || path_within(path, folders->workspace) ||
        path_within(path, folders->temp))
        return mem_strdup(path);
    if (path_within(path, VIEW_USER_HOME))
        return mem_printf("%s%s", folders->workspace, path + strlen(VIEW_USER_HOME));
    return path_within(path, "/tmp") ? mem_printf("%s%s", folders->temp, path + strlen("/tmp"))
                                     : mem_strdup(path);
}

static char *relative_to(const char *top, const char *path, struct err *err)
{
    AUTO_FREE char *name = text_unspell_name(path && path[0] ? path : ".");
    AUTO_FREE char *full = path_absolute(top, name);
    if (strcmp(full, top) == 0)
        return mem_strdup(".");
    if (path_within(full, top) && path_is_plain(full + strlen(top) + 1))
        return mem_strdup(full + strlen(top) + 1);
    err_refuse(err, ERR_INVALID, "\"%.200s\" is not a path inside the workspace", path);
    return NULL;
}

char *paths_relative(const struct session_parts *parts, const char *path, struct err *err)
{
    return relative_to(box_folders(parts->box)->workspace, path, err);
}

/* What is granted within /tmp lies over the session's own folder. */
static bool is_in_own_temp(const struct session_parts *parts, const char *path)
{
    const struct layout *layout = &parts->setup->layout;
    const struct box_folders *folders = box_folders(parts->box);
    return layout->user_home && path && path_within(path, folders->temp) &&
           !path_within(path, folders->workspace) && !path_holder(&layout->writable, path) &&
           !path_holder(&layout->granted, path);
}

static int find_in_temp(const struct session_parts *parts, const char *path, struct place **out,
                        struct err *err)
{
    const char *temp = box_folders(parts->box)->temp;
    AUTO_FREE char *name = relative_to(temp, path, err);
    if (!name)
        return -EINVAL;
    int scratch = box_scratch_fd(parts->box), fd = workspace_open_private(scratch, temp);
    if (fd < 0)
        return err_set(err, fd, "can't open the session's /tmp: %s", strerror(-fd));
    struct workspace workspace = {fd, &box_plan(parts->box)->settings, temp,
                                  .own_disk = scratch >= 0};
    *out = mem_alloc(sizeof **out);
    **out = (struct place){workspace, mem_take(&name), !workspace.own_disk, fd};
    return 0;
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
    AUTO_FREE char *real = paths_translate(parts, path);
    if (is_in_own_temp(parts, real))
        return find_in_temp(parts, real, out, err);
    char *name = paths_relative(parts, real, err);
    if (!name)
        return -EINVAL;
    struct workspace workspace = paths_workspace(parts);
    if (workspace_hides(&workspace, name)) {
        int rc = err_refuse(err, ERR_FORBIDDEN, "%.200s: filesystem.hide keeps it back", name);
        free(name);
        return rc;
    }
    *out = mem_alloc(sizeof **out);
    **out =
        (struct place){workspace, name, !parts->setup->layout.work_dir && !workspace.own_disk, -1};
    return 0;
}

void place_drop(struct place **place)
{
    if (!*place)
        return;
    free((*place)->name);
    fd_close(&(*place)->own_fd);
    free(mem_take(place));
}

int place_act_as_run(const struct place *place, bool acting)
{
    return workspace_act_as_bare_run(place->workspace.settings, acting);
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
