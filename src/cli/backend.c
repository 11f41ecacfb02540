#include "cli/backend.h"

#include "cli/backend_local.h"
#include "cli/backend_remote.h"
#include "cli/console.h"
#include "cli/local_access.h"

struct backend {
    const struct options *options;
    struct policy *policy;
    struct event_base *events;
    struct engine *engine;
};

int backend_new(const struct options *options, struct backend **out, struct err *err)
{
    struct policy *policy = NULL;
    if (!options->server && options_policy(options, &policy, err) < 0)
        return -EINVAL;
    *out = mem_alloc(sizeof **out);
    **out = (struct backend){options, policy};
    return 0;
}

int backend_start(struct backend *backend, const struct engine_options *options, struct err *err)
{
    if (backend->options->server)
        return 0;
    backend->events = event_base_new();
    if (!backend->events)
        return err_sys(err, "cannot make an event loop");
    return engine_new(backend->events, options, &backend->engine, err);
}

int backend_open(const struct options *options, struct backend **out, struct err *err)
{
    int rc = backend_new(options, out, err);
    if (rc == 0 && (rc = backend_start(*out, &(struct engine_options){0}, err)) < 0)
        backend_free(out);
    return rc;
}

void backend_close(struct backend *backend)
{
    if (backend->engine)
        engine_free(mem_take(&backend->engine));
    if (backend->events)
        event_base_free(mem_take(&backend->events));
}

void backend_free(struct backend **backend)
{
    if (!*backend)
        return;
    backend_close(*backend);
    policy_release((*backend)->policy);
    free(mem_take(backend));
}

const struct options *backend_options(const struct backend *backend)
{
    return backend->options;
}

struct policy *backend_policy(const struct backend *backend)
{
    return backend->policy;
}

struct event_base *backend_events(const struct backend *backend)
{
    return backend->events;
}

struct engine *backend_engine(const struct backend *backend)
{
    return backend->engine;
}

static int perform_here(struct backend *backend, const struct request *request,
                        const struct published *published, bool stream, struct ending *ending,
                        struct err *err)
{
    AUTO_LOCAL_ACCESS local = NULL;
    bool tty = backend->options->tty;
    if ((tty || published->count) &&
        local_access_new(backend->events, tty, published, &local, err) < 0)
        return -EIO;
    struct request whole = *request;
    whole.policy = request->policy ? request->policy : backend->policy;
    whole.agent_id = backend->options->agent_id;
    json_auto_t *metadata = options_metadata(backend->options);
    whole.tags.metadata = metadata;
    whole.unlisted = stream;
    AUTO_STRLIST env = {0};
    for (const char *const *name = console_variables; tty && *name; name++)
        if (getenv(*name) && !strlist_get(&whole.policy->env, *name))
            strlist_set(&env, *name, getenv(*name));
    strlist_add_all(&env, &request->env);
    whole.env = env;
    whole.access = local ? local_access_get(local) : NULL;
    int rc = backend_local(backend->events, backend->engine, &whole, stream, ending, err);
    if (local && !ending->signal)
        local_access_flush(local);
    return rc;
}

int backend_perform(struct backend *backend, const struct request *request, bool stream,
                    struct ending *ending, struct err *err)
{
    const struct options *options = backend->options;
    AUTO_PUBLISHED published = {0};
    int rc = published_open(&options->publish, &published, err);
    if (rc < 0)
        return rc;
    if ((ending->on_terminal = options->tty))
        console_take();
    rc = options->server ? backend_remote(options, request, &published, stream, ending, err)
                         : perform_here(backend, request, &published, stream, ending, err);
    if (options->tty)
        console_give_back();
    return rc;
}
