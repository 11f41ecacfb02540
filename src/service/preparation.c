#include "service/preparation.h"

#include <errno.h>

struct preparation {
    void (*done)(void *context, const struct err *err);
    void *context;
    size_t waiting;
    bool failed;
    struct err err;
};

struct part {
    struct preparation *whole;
    char *tenant;
};

static void count_down(struct preparation *whole)
{
    if (--whole->waiting)
        return;
    whole->done(whole->context, whole->failed ? &whole->err : NULL);
    free(whole);
}

static void on_prepared(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    AUTO_FREE struct part *part = context;
    AUTO_FREE char *tenant = part->tenant;
    struct preparation *whole = part->whole;
    if (err && !whole->failed) {
        whole->failed = true;
        whole->err = *err;
        if (tenant)
            err_wrap(&whole->err, -EIO, "tenant %s", tenant);
    }
    count_down(whole);
}

static void prepare(struct engine *engine, struct preparation *whole, const char *tenant,
                    struct policy *policy)
{
    struct part *part = mem_alloc(sizeof *part);
    *part = (struct part){whole, mem_strdup(tenant)};
    whole->waiting++;
    engine_prepare(engine, tenant, policy, (struct session_reply){on_prepared, part});
}

void preparation_start(struct engine *engine, const struct config *config,
                       void (*done)(void *context, const struct err *err), void *context)
{
    struct preparation *whole = mem_alloc(sizeof *whole);
    *whole = (struct preparation){done, context, .waiting = 1};
    for (size_t i = 0; i < config->tenant_count; i++) {
        const struct tenant_config *tenant = &config->tenants[i];
        if (tenant->policy)
            prepare(engine, whole, tenant->name, tenant->policy);
        for (size_t j = 0; j < tenant->template_count; j++)
            if (tenant->templates[j].name)
                prepare(engine, whole, tenant->name, tenant->templates[j].policy);
    }
    count_down(whole);
}
