#include "run/staging.h"

#include "base/fd.h"
#include "base/path.h"
#include "planner/home.h"
#include "run/delivery.h"
#include "run/font_cache.h"
#include "run/lent_script.h"
#include "run/script_needs.h"

#include <fcntl.h>
#include <string.h>

#define LIGHT_FILES 16
#define LIGHT_BYTES (256 * KIB)

struct workspace staging_workspace(const struct pool_setup *setup, const struct box *box)
{
    return (struct workspace){box_workspace_fd(box),
                              &box_plan(box)->settings,
                              box_folders(box)->workspace,
                              &box_folders(box)->guarded,
                              .own_disk = !setup->layout.work_dir && box_scratch_fd(box) >= 0,
                              .origin = provision_origin(box_provision(box)),
                              .hidden = &box_folders(box)->hidden};
}

static struct workspace workspace_of(const struct staging *staging)
{
    const struct program *program = staging->program;
    struct workspace workspace = staging_workspace(program->setup, staging->box);
    workspace.fresh = !program->request.session && !program->setup->layout.work_dir;
    return workspace;
}

struct staging staging_new(const struct program *program, const struct box *box,
                           struct index_cache *indexes)
{
    return (struct staging){program, box, indexes};
}

void staging_free(struct staging *staging)
{
    lent_script_take_back(staging->lent);
    input_file_free(staging->input);
    changes_free(staging->changes);
    free(staging->script);
    free(staging->script_folder);
}

bool staging_is_light(const struct staging *staging)
{
    const struct request *request = &staging->program->request;
    size_t bytes = request->code.len + request->input.len;
    for (size_t i = 0; i < request->file_count && i < LIGHT_FILES; i++)
        bytes += request->files[i].content.len;
    return request->file_count <= LIGHT_FILES && bytes <= LIGHT_BYTES;
}

static bool begin(struct staging *staging, bool brief)
{
    const struct request *request = &staging->program->request;
    struct workspace workspace = workspace_of(staging);
    struct changes_order order = {staging->indexes,
                                  request->policy->write.count > 0 || request->policy->home,
                                  request->return_files ? ENGINE_FILES_MAX : 0};
    staging->began = workspace_now();
    return request->unlisted || (staging->changes = changes_begin(&workspace, order, brief));
}

bool staging_try_begin(struct staging *staging)
{
    return staging_is_light(staging) && begin(staging, true);
}

static bool is_among_files(const struct request *request, const char *path)
{
    for (size_t i = 0; i < request->file_count; i++)
        if (strcmp(request->files[i].path, path) == 0)
            return true;
    return false;
}

static int write_private_script(struct staging *staging, const char *name)
{
    const struct box *box = staging->box;
    const char *folder = box_folders(box)->scripts;
    AUTO_FD fd = workspace_open_private(box_scratch_fd(box), folder);
    if (fd < 0)
        return err_set(&staging->err, fd, "open %s: %s", folder, strerror(-fd));
    struct workspace place = {fd, &box_plan(box)->settings, .own_disk = box_scratch_fd(box) >= 0,
                              .fresh = !staging->program->request.session};
    staging->script = path_absolute(folder, path_name(name));
    struct request_file script = {path_name(name), staging->program->code};
    return delivery_write_all(&place, &script, 1, NULL, &staging->err);
}

/* The request's files, and with them `script` unless it is NULL: all or none. */
static int write_files(struct staging *staging, const struct request_file *script)
{
    const struct request *request = &staging->program->request;
    struct workspace workspace = workspace_of(staging);
    size_t count = request->file_count;
    AUTO_FREE struct request_file *files = mem_resize(NULL, count + 1, sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = request->files[i];
    if (script)
        files[count++] = *script;
    return delivery_write_all(&workspace, files, count, staging->changes, &staging->err);
}

/* So that `git add -A` does not take the script. A session's second try finds the file there. */
static void hide_from_git(const struct box *box, const char *lasting_home)
{
    static const char line[] = LENT_SCRIPT_PATTERN "\n";
    static const struct plan_settings as_ourselves = {0};
    AUTO_FD home = lasting_home
                       ? home_open_own(lasting_home)
                       : workspace_open_private(box_scratch_fd(box), box_folders(box)->home);
    struct workspace place = {home, lasting_home ? &as_ourselves : &box_plan(box)->settings};
    AUTO_FD fd = workspace_open(&place, ".config/git/ignore", O_WRONLY | O_CREAT | O_EXCL);
    if (fd >= 0)
        fd_write_all(fd, line, strlen(line));
}

static int lend_script(struct staging *staging, const char *name)
{
    const struct program *program = staging->program;
    struct workspace workspace = workspace_of(staging);
    /* pytest imports a script by its name, which a dot would spoil. */
    bool hidden = !program_is_python(program);
    int rc = lent_script_place(&workspace, name, hidden, program->code, &staging->lent);
    /* The run can't write there either, and may need only to read. */
    if (rc == -EACCES || rc == -EPERM || rc == -EROFS)
        return write_private_script(staging, name);
    if (rc < 0)
        return workspace_explain(&workspace, rc, name, &staging->err);
    staging->script = mem_strdup(lent_script_path(staging->lent));
    free(staging->script_folder);
    staging->script_folder = path_parent(staging->script);
    hide_from_git(staging->box, program->setup->layout.lasting_home);
    return 0;
}

/* Does the workspace get a file of this very name? */
static bool takes_name(const struct program *program, const char *name, bool needs_place)
{
    const struct request *request = &program->request;
    if (program->setup->layout.work_dir)
        return request->save;
    return !is_among_files(request, name) &&
           (request->filename || (needs_place && !request->session &&
                                  !script_needs_usual_name(program->language, program->code)));
}

static int write_files_and_script(struct staging *staging, bool needs_place)
{
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    struct workspace workspace = workspace_of(staging);
    AUTO_FREE char *name = request->filename ? mem_strdup(request->filename)
                                             : mem_printf("main.%s", program->language->extension);
    bool on_host = program->setup->layout.work_dir != NULL;
    /* A saved script keeps the bytes that it came with. */
    struct request_file script = {name, on_host ? request->code : program->code};
    bool is_there = on_host && (request->save || request->filename) &&
                    !is_among_files(request, name) &&
                    workspace_holds(&workspace, name, script.content);
    bool named_there = is_there || takes_name(program, name, needs_place);
    AUTO_FREE char *path = path_absolute(workspace.path, name);
    staging->script_folder = named_there ? path_parent(path) : mem_strdup(workspace.path);
    int rc = 0;
    if (named_there && script.content.data == program->code.data)
        staging->script = mem_take(&path);
    else if (!needs_place)
        rc = write_private_script(staging, name);
    if (rc == 0)
        rc = write_files(staging, named_there && !is_there ? &script : NULL);
    /* Last, since its folder may have come with the files. */
    return rc < 0 || staging->script ? rc : lend_script(staging, name);
}

void staging_perform(void *context)
{
    struct staging *staging = context;
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    if (!staging->changes)
        begin(staging, false);
    /* A step with no file name is a cell, or else is given a file by its session if any will do. */
    bool unnamed_step = request->session && !request->filename;
    bool is_script = request->kind == REQUEST_RUN && !request->shell &&
                     !(unnamed_step && program_is_python(program));
    bool needs_place = is_script && script_needs_place(program->language, program->code);
    staging->rc =
        input_file_make(request, &box_plan(staging->box)->settings, &staging->input, &staging->err);
    staging->lacks_input = staging->rc < 0;
    if (staging->rc == 0)
        staging->rc = needs_place || (is_script && !unnamed_step)
                          ? write_files_and_script(staging, needs_place)
                          : write_files(staging, NULL);
    if (staging->rc == 0 && request->kind == REQUEST_RUN)
        staging->wants_fonts = font_cache_install(program->setup, staging->box, program->code) &&
                               font_cache_suits(request);
}

void staging_blame(const struct staging *staging, struct run_end *end)
{
    enum err_kind kind = staging->err.kind;
    bool is_ours = kind == ERR_INTERNAL || kind == ERR_SHORTAGE;
    if (staging->lacks_input)
        end->fault = staging->err;
    else if (kind == ERR_TOO_LARGE)
        end->limit = "disk";
    else
        err_set(is_ours ? &end->fault : &end->obstacle, staging->rc,
                "can't write to the workspace: %s", staging->err.text);
}

void staging_take_back(struct staging *staging)
{
    lent_script_take_back(staging->lent);
    staging->lent = NULL;
    input_file_free(mem_take(&staging->input));
}

void staging_remove_script(const struct staging *staging)
{
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    if (!staging->script || !request->session || !request->filename || request->save ||
        program->setup->layout.work_dir)
        return;
    struct workspace workspace = workspace_of(staging);
    delivery_withdraw(&workspace, (struct request_file){request->filename, program->code},
                      staging->changes);
}
