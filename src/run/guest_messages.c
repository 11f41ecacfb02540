#include "run/guest_messages.h"

#include "base/fd.h"
#include "planner/environment.h"
#include "planner/packages.h"
#include "planner/view.h"

#include <fcntl.h>

static void add_folders(const struct sandbox *sandbox, struct strlist *env)
{
    if (sandbox->plan.settings.level == LEVEL_NAMESPACES)
        return;
    strlist_set(env, "HOME", sandbox->home);
    strlist_set(env, "TMPDIR", sandbox->temp);
    strlist_set(env, "FUMEHOOD_TMP", sandbox->temp);
    strlist_set(env, "FUMEHOOD_SHM", sandbox->shared_memory);
}

/* What was installed in a work directory stays usable when the network is off again. */
static bool has_packages(const struct sandbox *sandbox)
{
    if (!sandbox->packages || !sandbox->pool->interpreter)
        return false;
    if (sandbox->pool->layout.packages)
        return true;
    AUTO_FD folder =
        fd_open_beneath(sandbox->fds[READY_WORKSPACE], VIEW_PACKAGES, O_PATH | O_DIRECTORY, 0);
    return folder >= 0;
}

static void add_packages(const struct sandbox *sandbox, struct briefing *briefing)
{
    static const char *const extended[] = {"PATH", "PYTHONPATH"};
    const struct pool *pool = sandbox->pool;
    for (size_t i = 0; i < COUNT_OF(extended); i++)
        if (!strlist_get(&briefing->late, extended[i]) && strlist_get(&pool->early, extended[i]))
            strlist_set(&briefing->late, extended[i], strlist_get(&pool->early, extended[i]));
    AUTO_FREE char *hook = mem_printf("%s/" VIEW_SITE, pool->zone->own_dir);
    briefing->site =
        mem_printf("%s/lib/python%s/site-packages", sandbox->packages, pool->interpreter->version);
    struct packages_paths paths = {sandbox->packages, briefing->site, hook,
                                   pool->interpreter->prefixes.items[0]};
    packages_environment(pool->policy, &paths, &briefing->late);
}

struct briefing briefing_new(const struct sandbox *sandbox, const struct strlist *env,
                             const struct strlist *inherited)
{
    struct briefing briefing = {0};
    add_folders(sandbox, &briefing.early);
    strlist_add_all(&briefing.late, &briefing.early);
    environment_add_early(&briefing.early, env);
    environment_add(&briefing.late, &sandbox->pool->late);
    environment_pass(sandbox->pool->policy, inherited, &briefing.late);
    environment_add(&briefing.late, env);
    if (has_packages(sandbox))
        add_packages(sandbox, &briefing);
    return briefing;
}

void briefing_free(struct briefing *briefing)
{
    strlist_free(&briefing->early);
    strlist_free(&briefing->late);
    free(briefing->site);
}

bool briefing_suits_template(const struct strlist *env)
{
    for (size_t i = 0; i < env->count; i++)
        if (environment_acts_at_start(env->items[i]))
            return false;
    return true;
}

static void add_exec(const struct sandbox *sandbox, const struct strlist *argv,
                     const struct strlist *more, bool keeps_channel, struct buf *frames)
{
    AUTO_STRLIST env = {0};
    strlist_add_all(&env, &sandbox->pool->early);
    environment_add(&env, more);
    template_add_exec(frames, argv, &env, keeps_channel);
}

void briefing_add_program(const struct briefing *briefing, const struct sandbox *sandbox,
                          const struct strlist *argv, struct buf *frames)
{
    add_exec(sandbox, argv, &briefing->late, false, frames);
}

void briefing_add_runner(const struct briefing *briefing, const struct sandbox *sandbox,
                         struct buf *frames)
{
    if (sandbox->warm)
        return;
    const struct pool *pool = sandbox->pool;
    AUTO_STRLIST argv = {0};
    strlist_add(&argv, pool->interpreter->executable);
    strlist_push(&argv, mem_printf("%s/" VIEW_BOOT, pool->zone->own_dir));
    strlist_add(&argv, "cold");
    strlist_push(&argv, mem_printf("%s/" VIEW_NATIVE, pool->zone->own_dir));
    add_exec(sandbox, &argv, &briefing->early, true, frames);
}

void briefing_add_variables(const struct briefing *briefing, struct buf *frames)
{
    for (size_t i = 0; i < briefing->late.count; i++)
        frame_add_text(frames, "env", briefing->late.items[i]);
    if (briefing->site)
        frame_add_text(frames, "site", briefing->site);
}

static void add_list(struct buf *frames, const char *key, const struct strlist *list)
{
    AUTO_FREE char *joined = strlist_join(list, "\n");
    frame_add_text(frames, key, joined);
}

void briefing_add_validator(const struct policy *policy, bool only, struct buf *frames)
{
    static const char *const modes[] = {"off", "warn", "block"};
    frame_add_text(frames, "validator", only ? "only" : modes[policy->validator.mode]);
    add_list(frames, "deny_imports", &policy->validator.deny_imports);
    add_list(frames, "deny_calls", &policy->validator.deny_calls);
    add_list(frames, "allow", &policy->validator.allow);
}

void briefing_expect(struct sandbox *sandbox)
{
    AUTO_BUF frames = buf_with_max(SANDBOX_FRAME_MAX);
    size_t mark = frame_begin(&frames, "expect");
    /* Every run of the pool sets these, and to set them again copies no page. */
    briefing_add_variables(&(struct briefing){.late = sandbox->pool->late}, &frames);
    briefing_add_validator(sandbox->pool->policy, false, &frames);
    frame_end(&frames, mark);
    if (!frames.overflowed)
        sandbox_send(sandbox, buf_bytes(&frames));
}

void briefing_rouse(struct sandbox *sandbox)
{
    if (!sandbox->settled)
        return;
    AUTO_BUF frames = buf_with_max(KIB);
    frame_end(&frames, frame_begin(&frames, "expect"));
    sandbox_send(sandbox, buf_bytes(&frames));
}
