#include "server/server.h"

#include "base/clock.h"
#include "io/loop.h"
#include "mcp/mcp.h"
#include "server/live_run.h"
#include "server/problems.h"
#include "server/replica.h"
#include "server/router.h"
#include "server/routes.h"
#include "server/tls_front.h"

#include <signal.h>
#include <unistd.h>

#define DRAIN_POLL_MS 20
#define LINGER_MS 250
#define LISTENERS_MAX 8
#define WATCHES_MAX 4

struct server {
    const struct server_options *options;
    struct site site;
    struct http_limits limits;
    union address replica_address; /* AF_UNSPEC for a server on its own */
    struct listener *listeners[LISTENERS_MAX];
    size_t listener_count;
    struct event *watches[WATCHES_MAX];
    struct event *drain;
    uint64_t drain_started_ms; /* 0 while it takes work, as it does for a time when it is leaving */
    bool is_drained;
    uint64_t pausing_ms; /* when sessions were last seen being paused */
};

static const struct config *config_of(const struct server *server)
{
    return service_config(server->site.service);
}

static int load_config(void *context, struct config *config, struct err *err)
{
    const struct server *server = context;
    int rc = config_load(server->options->config_file, &server->options->flags, config, err);
    if (rc == 0 && (rc = replica_check(&server->replica_address, config, err)) < 0)
        config_free(config);
    return rc;
}

/* A renewed certificate is wanted even if the rest can't be had. */
static int reload_config(void *context, struct config *config, struct err *err)
{
    const struct server *server = context;
    int rc = load_config(context, config, err);
    if (rc == 0 && !config->tls.cert != !server->site.tls) {
        config_free(config);
        rc = err_set(err, -EINVAL, "turning TLS on or off takes a restart");
    }
    if (server->site.tls)
        tls_front_reload(server->site.tls, rc == 0 ? config : config_of(server));
    return rc;
}

static void apply_limits(void *context)
{
    struct server *server = context;
    const struct config *config = config_of(server);
    server->limits.max_connections = config->connections.max;
    server->limits.client_timeout_ms = config->connections.client_timeout_ms;
    server->limits.idle_timeout_ms = config->connections.idle_timeout_ms;
}

static void on_rotate(int signal, short what, void *context)
{
    (void)signal, (void)what;
    service_rotate(((struct server *)context)->site.service);
}

/* Until then it answers, so that callers are told to try again. Another replica that has just found
 * a session to be running here is given a moment more. */
static bool has_left_sessions(struct server *server)
{
    if (!config_of(server)->sessions.pause_on_shutdown)
        return true;
    if (!service_pause_sessions(server->site.service)) {
        server->pausing_ms = clock_ms();
        return false;
    }
    return !server->site.replica || clock_ms() - server->pausing_ms >= LINGER_MS;
}

/* Polling keeps all thought of shutting down off the path of a request. */
static void on_drain_tick(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct server *server = context;
    if (!server->drain_started_ms) {
        service_close(server->site.service);
        server->drain_started_ms = clock_ms();
    }
    server->is_drained |=
        (service_is_idle(server->site.service) && !http_count_busy(server->site.http)) ||
        clock_ms() - server->drain_started_ms >= config_of(server)->drain.timeout_ms;
    if (server->is_drained && has_left_sessions(server))
        event_base_loopbreak(server->site.events);
    else
        loop_set_timer(server->drain, DRAIN_POLL_MS);
}

/* A second Ctrl-C does not wait. A second SIGTERM changes nothing: supervisors repeat it. */
static void on_stop(int signal, short what, void *context)
{
    (void)what;
    struct server *server = context;
    if (server->options->private || (server->site.leaving && signal == SIGINT)) {
        event_base_loopbreak(server->site.events);
    } else if (!server->site.leaving) {
        err_log("draining");
        server->site.leaving = true;
        http_stop_keep_alive(server->site.http);
        loop_set_timer(server->drain, config_of(server)->drain.delay_ms);
    }
}

static void on_input(int fd, short what, void *context)
{
    (void)what;
    char ignored[256];
    ssize_t len = read(fd, ignored, sizeof ignored);
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR))
        event_base_loopbreak(((struct server *)context)->site.events);
}

static void on_refused(void *context, int status)
{
    problems_count(((struct server *)context)->site.problems, status);
}

static void on_request(void *context, struct connection *connection, const struct http_head *head)
{
    const struct server *server = context;
    bool speaks_e2b = server->options->e2b || config_of(server)->e2b;
    if (!speaks_e2b || !server->options->e2b_protocol->take(server->site.e2b, connection, head))
        router_take(routes, &server->site, connection, head);
}

static int watch_events(struct server *server, struct err *err)
{
    struct event_base *events = server->site.events;
    server->drain = loop_timer(events, on_drain_tick, server);
    server->watches[0] = evsignal_new(events, SIGHUP, on_rotate, server);
    server->watches[1] = evsignal_new(events, SIGTERM, on_stop, server);
    server->watches[2] = evsignal_new(events, SIGINT, on_stop, server);
    if (server->options->private)
        server->watches[3] =
            event_new(events, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, server);
    for (size_t i = 0; i < WATCHES_MAX && server->watches[i]; i++)
        if (event_add(server->watches[i], NULL) < 0)
            return err_set(err, -EINVAL, "--private needs a pipe as its standard input");
    return 0;
}

static int parse_addresses(const struct server *server, const struct config *config,
                           union address *addresses, struct err *err)
{
    const struct strlist *texts = &server->options->listen;
    if (texts->count > LISTENERS_MAX)
        return err_set(err, -EINVAL, "give at most %d addresses", LISTENERS_MAX);
    for (size_t i = 0; i < texts->count; i++) {
        int rc = address_parse(texts->items[i], &addresses[i], err);
        if (rc < 0)
            return rc;
        if (addresses[i].any.sa_family != AF_UNIX && !config->has_tokens)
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
        .mode = (mode_t)config_of(server)->socket_mode,
        .owner_only = !config_of(server)->has_tokens,
        /* A run has our user id, and a granted path might show it the socket. */
        .only_pid = server->options->private ? getppid() : 0,
        .wrapper = tls_front_wrapper(server->site.tls),
    };
    for (size_t i = 0; i < server->options->listen.count; i++) {
        int rc = listener_open(server->site.events, &addresses[i], &options, server->site.http,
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

static int configure(struct server *server, struct config *config, union address *addresses,
                     struct err *err)
{
    const struct server_options *options = server->options;
    int rc = options->replica_address
                 ? address_parse(options->replica_address, &server->replica_address, err)
                 : 0;
    if (options->private)
        config_private(config);
    else if (rc == 0)
        rc = load_config(server, config, err);
    if (rc == 0 && ((rc = parse_addresses(server, config, addresses, err)) < 0 ||
                    (rc = tls_front_new(server->site.events, config, &server->site.tls, err)) < 0))
        config_free(config);
    return rc;
}

/* Takes over the config. */
static int start_site(struct server *server, struct config *config, struct err *err)
{
    struct site *site = &server->site;
    struct service_options options = {site->events, server->options->private ? NULL : reload_config,
                                      apply_limits, server};
    int rc = service_new(&options, config, &site->service, err);
    if (rc < 0)
        return rc;
    apply_limits(server);
    site->private = server->options->private;
    site->replica = replica_new(&server->replica_address, site->service);
    site->mcp = site->private ? NULL : mcp_new(service_workers(site->service));
    site->e2b = server->options->e2b_protocol->make(site);
    site->problems = problems_new();
    site->live_runs = live_runs_new();
    site->http = http_new(site->events,
                          &(struct http_options){&server->limits, on_request, on_refused, server});
    return 0;
}

int server_new(const struct server_options *options, struct server **out, struct err *err)
{
    struct server *server = mem_alloc(sizeof *server);
    server->options = options;
    server->site.events = event_base_new();
    union address addresses[LISTENERS_MAX];
    struct config config;
    int rc = server->site.events ? configure(server, &config, addresses, err)
                                 : err_set(err, -EIO, "can't make an event loop");
    if (rc == 0)
        rc = start_site(server, &config, err);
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
    event_base_dispatch(server->site.events);
}

/* The service stops first, so that clients who are still there get their `cancelled` results. */
static void free_site(struct server *server)
{
    struct site *site = &server->site;
    http_freeze(site->http);
    service_stop(site->service);
    http_free(site->http);
    server->options->e2b_protocol->free(site->e2b);
    mcp_free(site->mcp);
    free(site->problems);
    free(site->live_runs);
    free(site->replica);
    service_free(site->service);
}

void server_free(struct server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        listener_close(server->listeners[i]);
    if (server->site.service)
        free_site(server);
    tls_front_free(server->site.tls);
    for (size_t i = 0; i < WATCHES_MAX; i++)
        loop_drop(&server->watches[i]);
    loop_drop(&server->drain);
    if (server->site.events)
        event_base_free(server->site.events);
    free(server);
}
