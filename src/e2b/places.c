#include "e2b/places.h"

#include "base/fd.h"
#include "base/path.h"
#include "e2b/wire.h"
#include "session/life.h"
#include "session/paths.h"

#include <fcntl.h>

char *e2b_file_path(const struct session *session, const char *given, struct err *err)
{
    AUTO_FREE char *path = e2b_path(given, err);
    AUTO_PLACE place = NULL;
    if (path && place_find(session_parts(session), path, &place, err) == 0)
        return mem_take(&path);
    if (path && err->kind == ERR_INVALID)
        err_refuse(err, ERR_INVALID,
                   "%.200s: the calls on files reach " E2B_HOME " and /tmp; for the rest of what "
                   "the sandbox sees, run a command",
                   path);
    return NULL;
}

/* Where a link leads, and what lies elsewhere, is for the sandbox to find out. */
char *e2b_start_folder(const struct session *session, const char *given, struct err *err)
{
    const struct session_parts *parts = session_parts(session);
    AUTO_FREE char *path = e2b_path(given, err);
    AUTO_PLACE place = NULL;
    if (!path)
        return NULL;
    AUTO_FD folder =
        place_find(parts, path, &place, NULL) < 0
            ? -EXDEV
            : fd_open_beneath(place->workspace.fd, place->name, O_PATH | O_DIRECTORY, 0);
    if (folder != -ENOENT && folder != -ENOTDIR)
        return paths_translate(parts, path);
    err_refuse(err, ERR_INVALID, "cwd: there is no folder %.200s", path);
    return NULL;
}

char *e2b_find_profile(const struct session *session)
{
    static const char *const names[] = {".bash_profile", ".bash_login", ".profile"};
    const struct session_parts *parts = session_parts(session);
    for (size_t i = 0; i < COUNT_OF(names) && layout_is_user_home(&parts->setup->layout); i++) {
        AUTO_FD fd =
            fd_open_beneath(box_workspace_fd(parts->box), names[i], O_PATH | O_NOFOLLOW, 0);
        if (fd >= 0)
            return path_absolute(box_folders(parts->box)->workspace, names[i]);
    }
    return NULL;
}
