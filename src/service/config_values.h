/* What a config file comes to, once it is read. */
#pragma once

#include "policy/policy.h"

#define CONFIG_KEY_SIZE 32

struct quota {
    uint64_t max_concurrent;
    uint64_t max_queued;
    uint64_t runs_per_minute;
    uint64_t max_sessions;
    uint64_t max_buffered_bytes; /* of open requests' bodies, and of replies not yet read */
};

/* A policy that E2B's clients ask for by name. Each has user_home. */
struct template_config {
    char *name; /* NULL for the tenant's own policy */
    struct policy *policy;
};

struct tenant_config {
    char *name; /* NULL for the owner of a server that has no tenants */
    struct strlist token_hashes;
    struct quota quota;
    struct policy *policy; /* NULL on a private server, where each request states its own */
    struct template_config *templates;
    size_t template_count;
};

struct config {
    struct {
        uint64_t max;
        uint64_t client_timeout_ms;
        uint64_t idle_timeout_ms;
    } connections;
    uint64_t max_body_bytes;
    uint64_t max_concurrent;
    uint64_t max_spares;    /* 0: the engine's default */
    uint64_t spare_idle_ms; /* likewise */
    uint64_t socket_mode;
    struct strlist allowed_origins;
    struct strlist metrics_token_hashes;
    uint64_t e2b;              /* a switch, */
    uint64_t e2b_public_ports; /* and likewise */
    struct {
        uint64_t after_ms;
        uint64_t runs;
    } rotate;
    struct {
        uint64_t delay_ms;
        uint64_t timeout_ms;
    } drain;
    struct {
        uint64_t max;
        uint64_t idle_ms;
        uint64_t age_ms;
        uint64_t max_paused; /* for each tenant */
        uint64_t paused_age_ms;
        bool pause_on_idle;
        bool pause_on_shutdown;
    } sessions;
    struct {
        char *key_file;
        char *ca_file;
        unsigned char key[CONFIG_KEY_SIZE];
        uint64_t upgrade_window_ms;
    } replicas;
    struct {
        char *cert, *key; /* both or neither */
    } tls;
    bool has_tokens; /* otherwise there is one tenant, the owner */
    struct tenant_config *tenants;
    size_t tenant_count;
};
