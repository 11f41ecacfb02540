#include "run/guest_messages.h"

#include "base/fd.h"
#include "base/path.h"
#include "planner/environment.h"
#include "planner/packages.h"
#include "planner/view.h"
#include "run/review.h"
#include "run/script_needs.h"

#include <fcntl.h>

#define FRAMES_MAX (2 * ENGINE_CODE_MAX)

/* One box's variables. */
struct variables {
    const struct pool_setup *setup;
    const struct box *box;
    struct strlist early; /* over the setup's `early`, for a Python that starts now */
    struct strlist late;  /* over those, for any program; the runner sets them after its verdict */
    char *site;           /* a folder of installed packages, or NULL */
};

#define AUTO_VARIABLES CLEANUP(variables_free) struct variables

static void variables_free(struct variables *variables)
{
    strlist_free(&variables->early);
    strlist_free(&variables->late);
    free(variables->site);
}

static void add_folders(const struct box *box, struct strlist *env)
{
    const struct box_folders *folders = box_folders(box);
    if (plan_traits(box_plan(box))->private_root)
        return;
    strlist_set(env, "HOME", folders->home);
    strlist_set(env, "FUMEHOOD_HOME", folders->home);
    strlist_set(env, "TMPDIR", folders->temp);
    strlist_set(env, "FUMEHOOD_TMP", folders->temp);
    strlist_set(env, "FUMEHOOD_SHM", folders->shared_memory);
}

/* Late, as a lasting home is: no interpreter should start with what a run left there. */
static void add_user_home(const struct layout *layout, const struct box *box, struct strlist *env)
{
    const char *workspace = box_folders(box)->workspace;
    bool redirects = !plan_traits(box_plan(box))->private_root;
    if (redirects)
        strlist_set(env, "FUMEHOOD_USER_HOME", workspace);
    if (!layout_is_user_home(layout) || layout->lasting_home)
        return;
    strlist_set(env, "HOME", workspace);
    /* Caches, matplotlib's list of fonts among them, are not the user's files. */
    strlist_push(env, mem_printf("XDG_CACHE_HOME=%s/.cache", box_folders(box)->home));
    if (redirects)
        strlist_set(env, "FUMEHOOD_HOME", workspace);
}

/* With the network off, only where there is a use for them, since they slow a run's start. */
static bool has_packages(const struct pool_setup *setup, const struct box *box, bool may_install)
{
    if (!setup->interpreter)
        return false;
    if (setup->layout.packages || may_install)
        return true;
    if (!layout_keeps_packages(&setup->layout))
        return false;
    AUTO_FD folder = fd_open_beneath(box_workspace_fd(box), VIEW_PACKAGES, O_PATH | O_DIRECTORY, 0);
    return folder >= 0;
}

static void add_packages(struct variables *variables)
{
    static const char *const extended[] = {"PATH", "PYTHONPATH"};
    const struct pool_setup *setup = variables->setup;
    const char *packages = box_folders(variables->box)->packages;
    for (size_t i = 0; i < COUNT_OF(extended); i++)
        if (!strlist_get(&variables->late, extended[i]) && strlist_get(&setup->early, extended[i]))
            strlist_set(&variables->late, extended[i], strlist_get(&setup->early, extended[i]));
    AUTO_FREE char *hook = mem_printf("%s/" VIEW_SITE, zone_own_dir(setup->zone));
    variables->site =
        mem_printf("%s/lib/python%s/site-packages", packages, setup->interpreter->version);
    struct packages_paths paths = {packages, variables->site, hook,
                                   setup->interpreter->prefixes.items[0],
                                   setup->interpreter->executable};
    packages_environment(setup->policy, &paths, &variables->late);
}

static struct variables variables_new(const struct pool_setup *setup, const struct box *box,
                                      const struct strlist *env, const struct strlist *inherited,
                                      bool may_install)
{
    struct variables variables = {setup, box};
    add_folders(box, &variables.early);
    strlist_add_all(&variables.late, &variables.early);
    if (setup->layout.user_home)
        add_user_home(&setup->layout, box, &variables.late);
    environment_add_early(&variables.early, env);
    pool_setup_add_late(setup, &box_plan(box)->settings.limits, &variables.late);
    environment_pass(setup->policy, inherited, &variables.late);
    environment_add(&variables.late, env);
    if (has_packages(setup, box, may_install))
        add_packages(&variables);
    return variables;
}

bool guest_suits_template(const struct strlist *env)
{
    for (size_t i = 0; i < env->count; i++)
        if (environment_acts_at_start(env->items[i]))
            return false;
    return true;
}

void guest_rouse(struct box *box)
{
    if (!box_state(box)->settled)
        return;
    frame_stream_begin(box_channel(box), "expect");
    frame_stream_send(box_channel(box));
}

static void add_exec(const struct pool_setup *setup, const struct strlist *argv,
                     const struct strlist *more, bool keeps_channel, struct buf *frames)
{
    AUTO_STRLIST env = {0};
    strlist_add_all(&env, &setup->early);
    environment_add(&env, more);
    template_add_exec(frames, argv, &env, keeps_channel);
}

/* Makes the box the Python runner, which a warm one already is, and begins a frame for that. */
static size_t begin_for_runner(const struct variables *variables, const char *type,
                               bool only_validate, struct buf *frames)
{
    const struct pool_setup *setup = variables->setup;
    if (!box_state(variables->box)->warm) {
        AUTO_STRLIST argv = {0};
        strlist_add(&argv, setup->interpreter->executable);
        strlist_push(&argv, mem_printf("%s/" VIEW_BOOT, zone_own_dir(setup->zone)));
        strlist_add(&argv, "cold");
        strlist_push(&argv, mem_printf("%s/" VIEW_NATIVE, zone_own_dir(setup->zone)));
        add_exec(setup, &argv, &variables->early, true, frames);
    }
    size_t mark = frame_begin(frames, type);
    frame_add_each(frames, "env", &variables->late);
    if (variables->site)
        frame_add_text(frames, "site", variables->site);
    pool_setup_add_validator(setup, only_validate, frames);
    return mark;
}

static void add_python(const struct variables *variables, const struct staging *staging,
                       struct buf *frames)
{
    const struct request *request = &staging->program->request;
    size_t mark = begin_for_runner(variables, "run", request->kind == REQUEST_VALIDATE, frames);
    frame_add_text(frames, "path", staging->script ? staging->script : "main.py");
    frame_add_text(frames, "path0", staging->script ? staging->script_folder : "");
    frame_add_each(frames, "arg", &request->args);
    if (staging->input && box_state(staging->box)->warm)
        frame_add_number(frames, "input", 1);
    if (staging->wants_fonts)
        frame_add_text(frames, "fonts", box_folders(staging->box)->home);
    frame_add(frames, "code", staging->program->code);
    frame_end(frames, mark);
}

static void add_other(const struct variables *variables, const struct staging *staging,
                      struct buf *frames)
{
    const struct language *language = staging->program->language;
    AUTO_STRLIST argv = {0};
    for (size_t i = 0; language && language->command[i]; i++)
        strlist_add(&argv, language->command[i]);
    if (staging->script)
        strlist_add(&argv, staging->script);
    strlist_add_all(&argv, &staging->program->request.args);
    add_exec(variables->setup, &argv, &variables->late, false, frames);
}

int guest_send_input(struct box *box, const struct staging *staging)
{
    int fd = input_file_open(staging->input);
    if (fd < 0)
        return fd;
    frame_stream_attach(box_channel(box), fd);
    frame_stream_begin(box_channel(box), "input");
    frame_stream_send(box_channel(box));
    return 0;
}

void guest_send_run(struct box *box, const struct staging *staging)
{
    const struct program *program = staging->program;
    AUTO_VARIABLES variables =
        variables_new(program->setup, box, &program->request.env, program->request.inherited,
                      script_needs_packages(program->code, &program->request.args));
    AUTO_BUF frames = buf_with_max(FRAMES_MAX);
    if (program_is_python(program))
        add_python(&variables, staging, &frames);
    else
        add_other(&variables, staging, &frames);
    frame_stream_send_all(box_channel(box), &frames);
}

static void add_plain_supervisor(const struct variables *variables, struct buf *frames)
{
    AUTO_STRLIST env = {0};
    strlist_add_all(&env, &variables->setup->early);
    environment_add(&env, &variables->late);
    size_t mark = frame_begin(frames, "exec");
    frame_add_each(frames, "env", &env);
    frame_add_number(frames, "supervise_brokered", plan_traits(box_plan(variables->box))->brokered);
    frame_end(frames, mark);
}

void guest_send_session(struct box *box, const struct pool_setup *setup, const struct strlist *env,
                        const struct strlist *inherited)
{
    AUTO_VARIABLES variables = variables_new(setup, box, env, inherited, true);
    AUTO_BUF frames = buf_with_max(FRAMES_MAX);
    if (!review_allows_python(setup)) {
        add_plain_supervisor(&variables, &frames);
        frame_stream_send_all(box_channel(box), &frames);
        return;
    }
    size_t mark = begin_for_runner(&variables, "session", false, &frames);
    frame_add_text(&frames, "path0", box_folders(box)->workspace);
    frame_add_number(&frames, "brokered", plan_traits(box_plan(box))->brokered);
    frame_end(&frames, mark);
    frame_stream_send_all(box_channel(box), &frames);
}

void guest_add_program(const struct box *box, const struct strlist *args, const struct strlist *env,
                       const char *cwd, struct buf *frame)
{
    frame_add_each(frame, "arg", args);
    frame_add_each(frame, "env", env);
    if (cwd && cwd[0]) {
        AUTO_FREE char *path = path_absolute(box_folders(box)->workspace, cwd);
        frame_add_text(frame, "cwd", path);
    }
}

void guest_add_step(const struct staging *staging, uint64_t number, struct buf *frame)
{
    const struct program *program = staging->program;
    const struct request *request = &program->request;
    if (staging->script) {
        frame_add_text(frame, "path", staging->script);
        frame_add_text(frame, "path0", staging->script_folder);
    }
    if (program->language) {
        AUTO_FREE char *name =
            mem_printf("step-%lu.%s", (unsigned long)number, program->language->extension);
        frame_add_text(frame, "name", name);
        frame_add(frame, "code", program->code);
    }
    if (request->errors_apart)
        frame_add_number(frame, "errors_apart", 1);
    guest_add_program(staging->box, &request->args, &request->env, request->cwd, frame);
}
