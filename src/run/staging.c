#include "run/staging.h"

#include "base/fd.h"
#include "base/path.h"
#include "run/font_cache.h"

#include <errno.h>
#include <string.h>

#define LIGHT_FILES 16
#define LIGHT_BYTES (256 * KIB)

struct staging staging_new(const struct program *program, const struct box *box)
{
    return (struct staging){program, box, .workspace = {.fd = -1}};
}

void staging_free(struct staging *staging)
{
    workspace_free(&staging->workspace);
    free(staging->script);
    free(staging->script_folder);
}

bool staging_is_light(const struct staging *staging)
{
    const struct request *request = &staging->program->request;
    size_t bytes = request->code.len;
    for (size_t i = 0; i < request->file_count && i < LIGHT_FILES; i++)
        bytes += request->files[i].content.len;
    return request->file_count <= LIGHT_FILES && bytes <= LIGHT_BYTES;
}

static bool is_among_files(const struct request *request, const char *path)
{
    for (size_t i = 0; i < request->file_count; i++)
        if (strcmp(request->files[i].path, path) == 0)
            return true;
    return false;
}

/* Out of the way, in the box's /tmp. */
static int write_private_script(struct staging *staging, const char *name)
{
    const struct box *box = staging->box;
    AUTO_FD temp = workspace_open_private(box_scratch_fd(box), box_folders(box)->temp);
    if (temp < 0)
        return err_set(&staging->err, temp, "open the run's /tmp: %s", strerror(-temp));
    CLEANUP(workspace_free)
    struct workspace place = workspace_begin(temp, &box_plan(box)->settings, true);
    AUTO_FREE char *relative = mem_printf(".fumehood/%s", path_name(name));
    staging->script = mem_printf("%s/%s", box_folders(box)->temp, relative);
    return workspace_write(&place, relative, staging->program->code, &staging->err);
}

static int place_script(struct staging *staging)
{
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    const char *top = box_folders(staging->box)->workspace;
    AUTO_FREE char *name = request->filename ? mem_strdup(request->filename)
                                             : mem_printf("main.%s", program->language->extension);
    bool on_host = program->setup->layout.work_dir != NULL;
    bool named_there = on_host ? request->save : !is_among_files(request, name);
    /* A saved script keeps the bytes that it came with. */
    struct bytes content = on_host ? request->code : program->code;
    int rc = named_there && !(on_host && workspace_holds(&staging->workspace, name, content))
                 ? workspace_write(&staging->workspace, name, content, &staging->err)
                 : 0;
    AUTO_FREE char *path = path_absolute(top, name);
    staging->script_folder = named_there ? path_parent(path) : mem_strdup(top);
    if (rc == 0 && !(named_there && content.data == program->code.data))
        return write_private_script(staging, name);
    staging->script = mem_take(&path);
    return rc;
}

void staging_perform(void *context)
{
    struct staging *staging = context;
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    const struct box *box = staging->box;
    bool is_empty = !request->session && !program->setup->layout.work_dir;
    staging->workspace = workspace_begin(box_workspace_fd(box), &box_plan(box)->settings, is_empty);
    for (size_t i = 0; staging->rc == 0 && i < request->file_count; i++)
        staging->rc = workspace_write(&staging->workspace, request->files[i].path,
                                      request->files[i].content, &staging->err);
    if (staging->rc < 0 || request->kind != REQUEST_RUN)
        return;
    /* A step with no file name is given one by its session, if it ever needs one. */
    if (!request->session || request->filename)
        staging->rc = place_script(staging);
    staging->wants_fonts =
        font_cache_install(program->setup, box, program->code) && font_cache_suits(request);
}

void staging_blame(const struct staging *staging, struct run_end *end)
{
    static const int obstacles[] = {
        ELOOP, EXDEV, ENXIO, EISDIR, ENOTDIR, EACCES, EROFS, EPERM, ENAMETOOLONG, ETXTBSY,
    };
    struct err *blamed = &end->fault;
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (staging->rc == -obstacles[i])
            blamed = &end->obstacle;
    if (staging->rc == -ENOSPC && box_is_full(staging->box))
        end->limit = "disk";
    else
        err_set(blamed, staging->rc, "can't write to the workspace: %s", staging->err.text);
}

void staging_remove_script(const struct staging *staging)
{
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    if (staging->script && request->session && !request->save && !program->setup->layout.work_dir)
        workspace_remove_written(&staging->workspace, request->filename, program->code);
}
