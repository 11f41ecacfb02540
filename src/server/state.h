/* What the files of the server share. */
#pragma once

#include "http/listener.h"
#include "server/server.h"
#include "service/tenants.h"

#define SERVER_LISTENERS_MAX 8
#define SERVER_EVENTS_MAX 4

enum server_phase {
    SERVER_SERVING,
    SERVER_LEAVING,  /* not ready, but it still takes work while the balancer finds out */
    SERVER_DRAINING, /* it finishes what was admitted */
};

struct server {
    const struct server_options *options;
    struct config config;
    struct event_base *events;
    struct engine *engine;
    struct http *http;
    struct mcp *mcp; /* made on first use */
    struct listener *listeners[SERVER_LISTENERS_MAX];
    size_t listener_count;
    union address replica_address; /* AF_UNSPEC for a server on its own */

    /* A tenant that a reload drops stays here without a config, for the sake of its last runs. */
    struct tenant *tenants;
    struct policy_cache *policies;
    struct server_metrics metrics;

    uint64_t running;
    uint64_t turns; /* counts the runs started */
    uint64_t runs_since_rotation;
    struct event *dispatch; /* starts queued runs */
    struct event *rotation;
    struct event *drain;
    struct event *watches[SERVER_EVENTS_MAX];
    enum server_phase phase;
    uint64_t drain_started_ms;
};
