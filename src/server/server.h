/* The HTTP service: listening, reloading, rotating and draining. */
#pragma once

#include "policy/policy.h"

struct server;

struct connection;
struct http_head;
struct site;

/* E2B's protocol, whose routes stand before our own while it is on. */
struct server_e2b {
    struct e2b *(*make)(const struct site *site);
    /* False if the request is none of its own. */
    bool (*take)(struct e2b *e2b, struct connection *connection, const struct http_head *head);
    void (*free)(struct e2b *e2b);
};

struct server_options {
    /* The engine of one client, our parent, who owns the policy. It ends with standard input. */
    bool private;
    const char *config_file;     /* may be NULL */
    const char *replica_address; /* where other replicas reach this one; may be NULL */
    struct strlist listen;
    const struct server_e2b *e2b_protocol;
    bool e2b; /* whatever the config says */
    struct policy_sources flags;
};

/* Borrows the options. Once this returns, every address takes connections. */
int server_new(const struct server_options *options, struct server **out, struct err *err);
/* Returns when the server has drained, or its private client is gone. */
void server_run(struct server *server);
/* Cancels what still runs. */
void server_free(struct server *server);
