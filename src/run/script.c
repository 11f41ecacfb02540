/* Gives a request's code a file in its sandbox. */
#include "run/run.h"

#include "base/fd.h"
#include "base/path.h"

#include <string.h>

static bool is_among_files(const struct request *request, const char *path)
{
    for (size_t i = 0; i < request->file_count; i++)
        if (strcmp(request->files[i].path, path) == 0)
            return true;
    return false;
}

/* Out of the way, in the box's /tmp. */
static int write_private_script(struct run *run, const char *name, char **path, struct err *err)
{
    const struct sandbox *sandbox = run->sandbox;
    AUTO_FD temp = workspace_open_private(sandbox->fds[READY_SCRATCH], sandbox->temp);
    if (temp < 0)
        return err_set(err, temp, "open the run's /tmp: %s", strerror(-temp));
    CLEANUP(workspace_free)
    struct workspace place = workspace_begin(temp, &sandbox->plan.settings, true);
    AUTO_FREE char *relative = mem_printf(".fumehood/%s", path_name(name));
    *path = mem_printf("%s/%s", sandbox->temp, relative);
    return workspace_write(&place, relative, run->code, err);
}

int run_place_script(struct run *run, char **path, char **folder, struct err *err)
{
    const struct request *request = &run->request;
    const struct sandbox *sandbox = run->sandbox;
    AUTO_FREE char *name = request->filename ? mem_strdup(request->filename)
                                             : mem_printf("main.%s", run->language->extension);
    bool on_host = sandbox->pool->layout.work_dir != NULL;
    bool named_there = on_host ? request->save : !is_among_files(request, name);
    /* A saved script keeps the bytes that it came with. */
    struct bytes content = on_host ? request->code : run->code;
    int rc = named_there && !(on_host && workspace_holds(&run->workspace, name, content))
                 ? workspace_write(&run->workspace, name, content, err)
                 : 0;
    *path = path_absolute(sandbox->workspace, name);
    *folder = named_there ? path_parent(*path) : mem_strdup(sandbox->workspace);
    if (rc < 0 || (named_there && content.data == run->code.data))
        return rc;
    free(mem_take(path));
    return write_private_script(run, name, path, err);
}

void run_blame_write(struct run *run, int code, const struct err *err)
{
    static const int obstacles[] = {
        ELOOP, EXDEV, ENXIO, EISDIR, ENOTDIR, EACCES, EROFS, EPERM, ENAMETOOLONG, ETXTBSY,
    };
    struct err *blamed = &run->fault;
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (code == -obstacles[i])
            blamed = &run->obstacle;
    if (code == -ENOSPC && sandbox_is_full(run->sandbox))
        run->limit = "disk";
    else
        err_set(blamed, code, "can't write to the workspace: %s", err->text);
}
