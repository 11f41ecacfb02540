#include "server/server.h"

#include "base/clock.h"
#include "mcp/mcp.h"
#include "server/api.h"
#include "server/replica.h"
#include "service/jobs.h"
#include "service/policies.h"

#include <signal.h>
#include <unistd.h>

#define DRAIN_POLL_MS 20

static void set_timer(struct event *timer, uint64_t ms)
{
    struct timeval interval = clock_interval(ms);
    if (ms == UNLIMITED)
        evtimer_del(timer);
    else
        evtimer_add(timer, &interval);
}

/* Checks that each tenant's policy can run here, and has a spare readied for it. */
static int prepare_tenants(struct server *server, const struct config *config, struct err *err)
{
    for (size_t i = 0; i < config->tenant_count; i++) {
        const struct tenant_config *tenant = &config->tenants[i];
        int rc =
            tenant->policy ? engine_prepare(server->engine, tenant->name, tenant->policy, err) : 0;
        if (rc < 0)
            return tenant->name ? err_wrap(err, rc, "tenant %s", tenant->name) : rc;
    }
    return 0;
}

static int check_reload(const struct server *server, const struct config *next, struct err *err)
{
    if (next->has_tokens != server->config.has_tokens)
        return err_set(err, -EINVAL, "going from tenants to none, or back, takes a restart");
    if (next->socket_mode != server->config.socket_mode ||
        next->max_spares != server->config.max_spares ||
        next->spare_idle_ms != server->config.spare_idle_ms)
        err_log("server.socket_mode, max_spares and spare_idle change only at a restart");
    return replica_check(server, next, err);
}

static int reload(struct server *server, struct err *err)
{
    struct config next;
    int rc = config_load(server->options->config_file, &server->options->flags, &next, err);
    if (rc < 0)
        return rc;
    rc = check_reload(server, &next, err);
    if (rc == 0)
        rc = prepare_tenants(server, &next, err);
    if (rc < 0) {
        config_free(&next);
        return rc;
    }
    config_free(&server->config);
    server->config = next;
    tenants_update(server);
    return 0;
}

static void rotate(struct server *server)
{
    struct err err;
    if (!server->options->private) {
        server->metrics.reload_failed = reload(server, &err) < 0;
        if (server->metrics.reload_failed)
            err_log("keeping the old configuration: %s", err.text);
    }
    policies_forget(server);
    engine_rotate(server->engine);
    if (prepare_tenants(server, &server->config, &err) < 0)
        err_log("%s", err.text);
    server->metrics.rotations++;
    server->runs_since_rotation = 0;
    set_timer(server->rotation, server->config.rotate.after_ms);
    jobs_dispatch(server);
}

static void on_rotate(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct server *server = context;
    if (server->phase != SERVER_DRAINING)
        rotate(server);
}

static void on_dispatch(int fd, short what, void *context)
{
    (void)fd, (void)what;
    jobs_dispatch(context);
}

/* Polling keeps all thought of shutting down off the path of a request. */
static void on_drain_tick(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct server *server = context;
    if (server->phase != SERVER_DRAINING) {
        server->phase = SERVER_DRAINING;
        server->drain_started_ms = clock_ms();
    }
    bool done = jobs_are_done(server) && !http_count_busy(server->http);
    if (done || clock_ms() - server->drain_started_ms >= server->config.drain.timeout_ms)
        event_base_loopbreak(server->events);
    else
        set_timer(server->drain, DRAIN_POLL_MS);
}

/* A second Ctrl-C does not wait. A second SIGTERM changes nothing: supervisors repeat it. */
static void on_stop(int signal, short what, void *context)
{
    (void)what;
    struct server *server = context;
    if (server->options->private || (server->phase != SERVER_SERVING && signal == SIGINT)) {
        event_base_loopbreak(server->events);
    } else if (server->phase == SERVER_SERVING) {
        err_log("draining");
        server->phase = SERVER_LEAVING;
        http_stop_keep_alive(server->http);
        set_timer(server->drain, server->config.drain.delay_ms);
    }
}

static void on_input(int fd, short what, void *context)
{
    (void)what;
    char ignored[256];
    ssize_t len = read(fd, ignored, sizeof ignored);
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        event_base_loopbreak(((struct server *)context)->events);
}

static void on_refused(void *context, int status)
{
    metrics_count_problem(&((struct server *)context)->metrics, status);
}

static int watch_events(struct server *server, struct err *err)
{
    struct event_base *events = server->events;
    server->dispatch = evtimer_new(events, on_dispatch, server);
    server->rotation = evtimer_new(events, on_rotate, server);
    server->drain = evtimer_new(events, on_drain_tick, server);
    set_timer(server->rotation, server->config.rotate.after_ms);
    server->watches[0] = evsignal_new(events, SIGHUP, on_rotate, server);
    server->watches[1] = evsignal_new(events, SIGTERM, on_stop, server);
    server->watches[2] = evsignal_new(events, SIGINT, on_stop, server);
    if (server->options->private)
        server->watches[3] =
            event_new(events, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, server);
    for (size_t i = 0; i < SERVER_EVENTS_MAX && server->watches[i]; i++)
        if (event_add(server->watches[i], NULL) < 0)
            return err_set(err, -EINVAL, "--private needs a pipe as its standard input");
    return 0;
}

static int parse_addresses(const struct server *server, union address *addresses, struct err *err)
{
    const struct strlist *texts = &server->options->listen;
    if (texts->count > SERVER_LISTENERS_MAX)
        return err_set(err, -EINVAL, "give at most %d addresses", SERVER_LISTENERS_MAX);
    for (size_t i = 0; i < texts->count; i++) {
        int rc = address_parse(texts->items[i], &addresses[i], err);
        if (rc < 0)
            return rc;
        if (addresses[i].any.sa_family != AF_UNIX && !server->config.has_tokens)
            return err_set(err, -EINVAL,
                           "will not listen on %s without a token: make one with `fumehood token`, "
                           "and put what it prints in a --config file",
                           texts->items[i]);
    }
    return 0;
}

static int open_listeners(struct server *server, const union address *addresses, struct err *err)
{
    struct listener_options options = {
        .mode = (mode_t)server->config.socket_mode,
        .owner_only = !server->config.has_tokens,
        /* A run has our user id, and a granted path might show it the socket. */
        .only_pid = server->options->private ? getppid() : 0,
    };
    for (size_t i = 0; i < server->options->listen.count; i++) {
        int rc = listener_open(server->events, &addresses[i], &options, server->http,
                               &server->listeners[i], err);
        if (rc < 0)
            return rc;
        server->listener_count++;
    }
    for (size_t i = 0; i < server->listener_count && !server->options->private; i++) {
        AUTO_FREE char *text = address_text(listener_address(server->listeners[i]));
        err_log("listening on %s", text);
    }
    return 0;
}

static int configure(struct server *server, struct err *err)
{
    const struct server_options *options = server->options;
    if (options->private) {
        config_private(&server->config);
        return 0;
    }
    int rc = config_load(options->config_file, &options->flags, &server->config, err);
    if (rc == 0 && options->replica_address)
        rc = address_parse(options->replica_address, &server->replica_address, err);
    return rc < 0 ? rc : replica_check(server, &server->config, err);
}

static int start_engine(struct server *server, struct err *err)
{
    server->events = event_base_new();
    if (!server->events)
        return err_set(err, -EIO, "can't make an event loop");
    struct engine_options options = {.warm = true,
                                     .max_spares = (unsigned)server->config.max_spares,
                                     .idle_ms = server->config.spare_idle_ms};
    int rc = engine_new(server->events, &options, &server->engine, err);
    if (rc < 0)
        return rc;
    tenants_update(server);
    server->http =
        http_new(server->events,
                 &(struct http_options){&server->config.http, api_request, on_refused, server});
    return prepare_tenants(server, &server->config, err);
}

int server_new(const struct server_options *options, struct server **out, struct err *err)
{
    struct server *server = mem_alloc(sizeof *server);
    server->options = options;
    union address addresses[SERVER_LISTENERS_MAX];
    int rc = configure(server, err);
    if (rc == 0)
        rc = parse_addresses(server, addresses, err);
    if (rc == 0)
        rc = start_engine(server, err);
    if (rc == 0)
        rc = watch_events(server, err);
    if (rc == 0)
        rc = open_listeners(server, addresses, err);
    if (rc < 0)
        server_free(server);
    else
        *out = server;
    return rc;
}

void server_run(struct server *server)
{
    event_base_dispatch(server->events);
}

static void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

void server_free(struct server *server)
{
    server->phase = SERVER_DRAINING;
    for (size_t i = 0; i < server->listener_count; i++)
        listener_close(server->listeners[i]);
    /* The engine goes first, so that clients who are still there get their `cancelled` results. */
    if (server->engine) {
        jobs_cancel_queued(server);
        if (server->http)
            http_freeze(server->http);
        engine_free(server->engine);
    }
    http_free(server->http);
    if (server->mcp)
        mcp_free(server->mcp);
    for (size_t i = 0; i < SERVER_EVENTS_MAX; i++)
        free_event(server->watches[i]);
    free_event(server->dispatch);
    free_event(server->rotation);
    free_event(server->drain);
    if (server->events)
        event_base_free(server->events);
    policies_forget(server);
    tenants_free(server);
    config_free(&server->config);
    free(server);
}
