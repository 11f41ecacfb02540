#include "service/tenant.h"

#include "base/text.h"

/* Calls that a tenant may have open beyond its runs: cancels, files, bodies on their way. */
#define SPARE_CALLS 64

struct tenant {
    struct tenant_commons commons;
    char *name;
    const struct tenant_config *config; /* NULL once it is removed */
    struct quota quota;
    struct tenant_metrics metrics;
    struct lane *lane;
    uint64_t open_calls;
    uint64_t buffered_bytes;
};

struct tenant *tenant_new(const struct tenant_commons *commons, const struct tenant_config *config)
{
    struct tenant *tenant = mem_alloc(sizeof *tenant);
    tenant->commons = *commons;
    tenant->name = mem_strdup(config->name);
    tenant_configure(tenant, config);
    tenant->lane = lane_new(commons->jobs, tenant->name, &tenant->quota, &tenant->metrics);
    return tenant;
}

void tenant_configure(struct tenant *tenant, const struct tenant_config *config)
{
    tenant->config = config;
    if (config)
        tenant->quota = config->quota;
    else
        engine_end_sessions(tenant->commons.engine, tenant->name);
}

void tenant_free(struct tenant *tenant)
{
    free(tenant->name);
    free(tenant);
}

const char *tenant_name(const struct tenant *tenant)
{
    return tenant->name;
}

bool tenant_is_removed(const struct tenant *tenant)
{
    return !tenant->config;
}

struct policy *tenant_policy(const struct tenant *tenant)
{
    return tenant->config ? tenant->config->policy : NULL;
}

struct policy *tenant_template(const struct tenant *tenant, const char *name)
{
    for (size_t i = 0; tenant->config && i < tenant->config->template_count; i++)
        if (text_same(tenant->config->templates[i].name, name))
            return tenant->config->templates[i].policy;
    return NULL;
}

const struct tenant_metrics *tenant_metrics(const struct tenant *tenant)
{
    return &tenant->metrics;
}

int tenant_begin_call(struct tenant *tenant, struct err *err)
{
    const struct quota *quota = &tenant->quota;
    if (++tenant->open_calls > quota->max_concurrent + quota->max_queued + SPARE_CALLS)
        return err_refuse(err, ERR_QUOTA, "too many of your requests are open");
    return 0;
}

void tenant_end_call(struct tenant *tenant, uint64_t claimed_bytes)
{
    tenant->open_calls--;
    tenant->buffered_bytes -= claimed_bytes;
}

int tenant_claim(struct tenant *tenant, uint64_t *claimed_bytes, uint64_t len, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    uint64_t max = tenant->commons.config->max_body_bytes, room = tenant->quota.max_buffered_bytes;
    if (len && len <= *claimed_bytes)
        return 0;
    if (len > max || len > room)
        return err_refuse(err, ERR_TOO_LARGE, "a request's body may have %s",
                          text_size(size, max < room ? max : room));
    if (tenant->buffered_bytes + len - *claimed_bytes > room)
        return err_refuse(err, ERR_QUOTA,
                          "your open requests and unread replies may have %s in all",
                          text_size(size, room));
    tenant->buffered_bytes += len - *claimed_bytes;
    *claimed_bytes = len;
    return 0;
}

uint64_t *tenant_buffered_bytes(struct tenant *tenant)
{
    return &tenant->buffered_bytes;
}

unsigned tenant_throttle(struct tenant *tenant)
{
    tenant->metrics.throttled++;
    return lane_retry_seconds(tenant->lane);
}

int tenant_check(struct tenant *tenant, struct err *err)
{
    return lane_check(tenant->lane, err);
}

int tenant_charge(struct tenant *tenant, struct err *err)
{
    return lane_charge(tenant->lane, err);
}

bool tenant_cancel(struct tenant *tenant, const char *cancel_key)
{
    return lane_cancel(tenant->lane, cancel_key);
}

static int refuse_removed(struct err *err)
{
    return err_refuse(err, ERR_FORBIDDEN, "the tenant has been removed");
}

int tenant_resolve_policy(struct tenant *tenant, const struct stated_policy *stated,
                          struct policy **out, struct err *err)
{
    if (!tenant->config)
        return refuse_removed(err);
    return policies_resolve(tenant->commons.policies, tenant->config, stated, out, err);
}

int tenant_submit(struct tenant *tenant, const struct request *request, const char *cancel_key,
                  const struct job_hooks *hooks, struct job **out, struct err *err)
{
    char time[TEXT_AMOUNT_SIZE];
    uint64_t max_ms = request->policy->limits.timeout_ms;
    if (!tenant->config)
        return refuse_removed(err);
    if (request->timeout_ms > max_ms && tenant->config->policy)
        return err_refuse(err, ERR_FORBIDDEN, "'timeout' would loosen limits.timeout, which is %s",
                          text_duration(time, max_ms));
    return job_start(tenant->lane, request, cancel_key, hooks, out, err);
}

int tenant_start_process(struct tenant *tenant, const struct request *request,
                         struct pty_size terminal, struct session_reply reply, struct err *err)
{
    int rc = tenant_charge(tenant, err);
    return rc < 0 ? rc
                  : engine_start_process(tenant->commons.engine, request, terminal, reply, err);
}

static void bound_session(const struct tenant *tenant, struct session_options *options)
{
    const struct config *config = tenant->commons.config;
    options->tenant = tenant->name;
    options->max_sessions = tenant->quota.max_sessions;
    options->idle_ms = config->sessions.idle_ms;
    options->age_ms = config->sessions.age_ms;
    options->pausing.when_idle = config->sessions.pause_on_idle;
    options->pausing.max = config->sessions.max_paused;
    options->pausing.lifetime_ms = config->sessions.paused_age_ms;
}

static int check_sessions(const struct tenant *tenant, struct err *err)
{
    if (!tenant->config)
        return refuse_removed(err);
    if (!tenant->quota.max_sessions)
        return err_refuse(err, ERR_FORBIDDEN, "sessions are turned off for this tenant");
    return 0;
}

static int charge_sessions(struct tenant *tenant, uint64_t count, struct err *err)
{
    int rc = check_sessions(tenant, err);
    for (uint64_t i = 0; rc == 0 && i < count && i < FORKS_MAX; i++)
        rc = tenant_charge(tenant, err);
    return rc;
}

int tenant_open_session(struct tenant *tenant, struct session_options options,
                        struct session_reply reply, struct err *err)
{
    int rc = charge_sessions(tenant, 1, err);
    bound_session(tenant, &options);
    return rc < 0 ? rc : engine_open_session(tenant->commons.engine, &options, reply, err);
}

/* Whatever a vault says, it can only tighten one of the tenant's policies. */
static int resolve_again(void *context, const char *template, json_t *stated, struct policy **out,
                         struct err *err)
{
    struct tenant *tenant = context;
    int rc = check_sessions(tenant, err);
    if (rc < 0 || !template)
        return rc < 0 ? rc
                      : tenant_resolve_policy(tenant, &(struct stated_policy){stated}, out, err);
    struct policy *policy = tenant_template(tenant, template[0] ? template : NULL);
    if (!policy)
        return err_refuse(err, ERR_INVALID, "the tenant no longer has the template %.64s",
                          template);
    if (!json_object_size(stated))
        *out = policy_hold(policy);
    else if (policy_tighten(policy, stated, out, err) < 0)
        return err_refuse(err, ERR_FORBIDDEN, "%s", err->text);
    return 0;
}

int tenant_session_call(struct tenant *tenant, struct paused_request request,
                        struct session_reply reply, struct err *err)
{
    if (!tenant->config)
        return refuse_removed(err);
    if (tenant->config->policy) {
        request.options.policy = tenant->config->policy;
        request.resolve = resolve_again;
        request.context = tenant;
    }
    struct err why;
    request.may_resume = tenant_check(tenant, &why) == 0 || why.kind != ERR_STOPPING;
    bound_session(tenant, &request.options);
    return engine_session_call(tenant->commons.engine, &request, reply, err);
}

int tenant_fork_session(struct tenant *tenant, struct forking_order order,
                        struct session_reply reply, struct err *err)
{
    int rc = charge_sessions(tenant, order.count, err);
    order.max_sessions = tenant->quota.max_sessions;
    return rc < 0 ? rc : engine_fork_session(tenant->commons.engine, &order, reply, err);
}

int tenant_take_snapshot(struct tenant *tenant, struct session *session, const char *name,
                         struct session_reply reply, struct err *err)
{
    int rc = charge_sessions(tenant, 1, err);
    return rc < 0 ? rc : engine_take_snapshot(tenant->commons.engine, session, name, reply, err);
}

int tenant_snapshot_call(struct tenant *tenant, struct snapshot_request request,
                         struct session_reply reply, struct err *err)
{
    int rc = request.verb == SNAPSHOT_RESTORE ? charge_sessions(tenant, 1, err)
             : tenant->config                 ? tenant_charge(tenant, err)
                                              : refuse_removed(err);
    bound_session(tenant, &request.options);
    return rc < 0 ? rc : engine_snapshot_call(tenant->commons.engine, &request, reply, err);
}

struct session *tenant_find_session(const struct tenant *tenant, const char *id, struct err *err)
{
    return engine_find_session(tenant->commons.engine, tenant->name, id, err);
}

int tenant_changes(struct tenant *tenant, struct change_request request, struct session_reply reply,
                   struct err *err)
{
    if (!tenant->config)
        return refuse_removed(err);
    bool is_bound = tenant->config->policy;
    const struct policy *policy = request.policy;
    if (is_bound &&
        (!policy->work_dir || tenant->config->policy->work_dir_mode == WORK_DIR_READ_ONLY))
        return err_refuse(err, ERR_FORBIDDEN, "the policy has no work_dir that can be changed");
    request.order.tenant = tenant->name;
    if (is_bound)
        request.order.scope = policy->work_dir;
    int rc = tenant_charge(tenant, err);
    return rc < 0 ? rc : engine_changes(tenant->commons.engine, &request, reply, err);
}
