#include "pool/setup.h"

#include "egress/egress.h"
#include "planner/environment.h"
#include "planner/trust.h"

void pool_setup_free(struct pool_setup *setup)
{
    zone_release(setup->zone);
    open_logs_release(setup->logs, setup->audit);
    interpreter_release(setup->interpreter);
    policy_release(setup->policy);
    layout_free(&setup->layout);
    strlist_free(&setup->early);
    strlist_free(&setup->late);
    strlist_free(&setup->memory);
    free(setup->tenant);
    free(setup);
}

void pool_setup_add_variables(struct pool_setup *setup, const struct strlist *passed)
{
    const char *own_dir = zone_own_dir(setup->zone);
    environment_base(&setup->layout, setup->policy, setup->interpreter, own_dir, &setup->early);
    if (zone_can_map_code(setup->zone))
        strlist_push(&setup->early, mem_printf("LD_PRELOAD=%s/" VIEW_SHIM, own_dir));
    environment_add(&setup->early, passed);
    environment_add_early(&setup->early, &setup->policy->env);
    environment_tell_memory(&setup->policy->limits, &setup->memory);
    /* Not earlier: an interpreter that started with it would run what earlier runs left there. */
    if (setup->layout.lasting_home)
        strlist_set(&setup->late, "HOME", setup->layout.lasting_home);
    if (setup->layout.lasting_home && !plan_traits(&setup->layout.box)->private_root)
        strlist_set(&setup->late, "FUMEHOOD_HOME", setup->layout.lasting_home);
    environment_add(&setup->late, &setup->layout.tool_variables);
    AUTO_FREE char *authorities = mem_printf("%s/" VIEW_AUTHORITIES, own_dir);
    indexes_environment(&setup->layout.indexes, own_dir,
                        setup->layout.trust.len ? authorities : NULL, &setup->late);
    environment_add(&setup->late, &setup->policy->env);
    egress_environment(setup->policy, &setup->layout.destinations, &setup->late);
    if (setup->layout.trust.len)
        trust_late_environment(own_dir, &setup->late);
    strlist_add(&setup->layout.readable, own_dir);
}

void pool_setup_add_late(const struct pool_setup *setup, const struct limits *limits,
                         struct strlist *env)
{
    if (limits->memory_bytes == setup->policy->limits.memory_bytes)
        environment_add(env, &setup->memory);
    else
        environment_tell_memory(limits, env);
    environment_add(env, &setup->late);
}

static void add_list(struct buf *frames, const char *key, const struct strlist *list)
{
    AUTO_FREE char *joined = strlist_join(list, "\n");
    frame_add_text(frames, key, joined);
}

void pool_setup_add_validator(const struct pool_setup *setup, bool only, struct buf *frames)
{
    static const char *const modes[] = {"off", "warn", "block"};
    const struct policy *policy = setup->policy;
    frame_add_text(frames, "validator", only ? "only" : modes[policy->validator.mode]);
    add_list(frames, "deny_imports", &policy->validator.deny_imports);
    add_list(frames, "deny_calls", &policy->validator.deny_calls);
    add_list(frames, "allow", &policy->validator.allow);
}

void pool_setup_add_greeting(const struct pool_setup *setup, const struct limits *limits,
                             struct buf *frames)
{
    AUTO_STRLIST late = {0};
    pool_setup_add_late(setup, limits, &late);
    size_t mark = frame_begin(frames, "expect");
    /* Every run of the pool sets these, and to set them again copies no page. */
    for (size_t i = 0; i < late.count; i++)
        frame_add_text(frames, "env", late.items[i]);
    pool_setup_add_validator(setup, false, frames);
    if (setup->layout.box.settings.persistent)
        frame_add_number(frames, "session", 1);
    frame_end(frames, mark);
}

char *pool_setup_template_kind(const struct pool_setup *setup)
{
    const struct layout *layout = &setup->layout;
    AUTO_FREE char *variables = strlist_join(&setup->early, "\n");
    AUTO_FREE char *modules = strlist_join(&setup->policy->preload, ",");
    AUTO_FREE char *kind =
        mem_printf("%s\n%lx\n%s\n%s", setup->interpreter->executable,
                   (unsigned long)setup->policy->limits.stack_bytes, modules, variables);
    if (plan_traits(&layout->box)->private_root)
        return mem_take(&kind);
    /* Its Landlock domain bounds theirs. The watch tells a folder from a later one of its name. */
    AUTO_FREE char *writable = strlist_join(&layout->writable, "\n");
    return mem_printf("%s\n%d %lx\n%s\n%s", kind, layout->box.settings.exec_workspace,
                      (unsigned long)layout->box_watch.value, writable,
                      layout->host_folders.store ? layout->host_folders.store : "");
}
