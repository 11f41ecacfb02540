#include "e2b/fonts.h"

#include "run/font_cache.h"
#include "session/life.h"

#define CODE "# has matplotlib list its fonts\n"

static void on_done(void *context, const struct outcome *outcome)
{
    (void)context, (void)outcome;
}

static void on_failed(void *context, const struct err *err)
{
    (void)context, (void)err;
}

/* With a work_dir, the run would be one in somebody's project. */
void e2b_keep_fonts(struct e2b_sandbox *sandbox, const struct request *cell)
{
    static const struct e2b_part tried = {sizeof(bool)};
    const struct session *session = e2b_session(sandbox, NULL);
    if (!session || !font_cache_suits(cell) || *(bool *)e2b_part(sandbox, &tried))
        return;
    *(bool *)e2b_part(sandbox, &tried) = true;
    const struct pool_setup *setup = session_parts(session)->setup;
    if (!setup->interpreter || !layout_is_user_home(&setup->layout) || font_cache_has_list(setup))
        return;
    struct request request = {.kind = REQUEST_RUN,
                              .policy = session_policy(session),
                              .code = bytes_of(CODE),
                              .unlisted = true};
    struct job *job;
    struct err ignored;
    tenant_submit(e2b_tenant(sandbox), &request, NULL,
                  &(struct job_hooks){NULL, on_done, on_failed}, &job, &ignored);
}
