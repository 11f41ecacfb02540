#include "snapshot/roots.h"

#include "base/fd.h"
#include "base/path.h"
#include "run/staging.h"
#include "snapshot/description.h"

#include <fcntl.h>
#include <string.h>

const char *const root_names[ROOT_COUNT] = {"workspace", "tmp", "home", "shm", "packages"};

/* Through the box's own file system, which shows no grant that is mounted inside a folder. */
static struct workspace open_private(const struct box *box, const char *path)
{
    int scratch = box_scratch_fd(box);
    return (struct workspace){workspace_open_private(scratch, path), &box_plan(box)->settings, path,
                              .own_disk = scratch >= 0};
}

static struct workspace open_workspace(const struct pool_setup *setup, const struct box *box)
{
    struct workspace workspace = staging_workspace(setup, box);
    if (!setup->layout.work_dir)
        return open_private(box, workspace.path);
    if (!workspace.origin.folder)
        workspace.fd = -ENOENT;
    else if ((workspace.fd = fcntl(workspace.fd, F_DUPFD_CLOEXEC, 0)) < 0)
        workspace.fd = -errno;
    return workspace;
}

int roots_open(const struct pool_setup *setup, const struct box *box, struct roots *out,
               struct err *err)
{
    const struct box_folders *folders = box_folders(box);
    bool in_home = path_within(folders->packages, folders->home);
    bool apart = !in_home && !path_within(folders->packages, folders->workspace);
    *out = (struct roots){{open_workspace(setup, box),
                           open_private(box, folders->temp),
                           open_private(box, folders->home),
                           open_private(box, folders->shared_memory),
                           {apart ? workspace_open_private(-1, folders->packages) : -ENOENT,
                            &box_plan(box)->settings, folders->packages}},
                          provision_changeset(box_provision(box)),
                          in_home};
    for (size_t i = 0; i < ROOT_COUNT; i++)
        if (out->each[i].fd < 0 && out->each[i].fd != -ENOENT)
            return err_set(err, out->each[i].fd, "can't open the session's %s: %s",
                           out->each[i].path, strerror(-out->each[i].fd));
    return 0;
}

void roots_close(struct roots *roots)
{
    for (size_t i = 0; i < ROOT_COUNT; i++)
        if (roots->each[i].settings)
            fd_close(&roots->each[i].fd);
}

const char *roots_workspace_kind(const struct roots *roots)
{
    return roots->changeset                      ? SNAPSHOT_REVIEW
           : roots->each[ROOT_WORKSPACE].fd >= 0 ? SNAPSHOT_OWN
                                                 : SNAPSHOT_HOST;
}
