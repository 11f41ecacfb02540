/* What a client asks of a new sandbox. It can only tighten its template's policy. No I/O. */
#pragma once

#include "policy/policy.h"

#define E2B_DEFAULT_TIMEOUT_S 300

/* What lasts as long as the sandbox, and passes to its forks. */
struct e2b_terms {
    char *template;
    bool auto_pause;
    bool auto_resume;
    uint64_t retention_s; /* how long it may stay paused; 0 is for ever */
    bool private_ports;   /* whatever the operator allows */
    char *port_host;      /* the Host that its servers are given, with ${PORT}; may be NULL */
    bool offline;
    json_t *network; /* as it was asked for; may be NULL */
};

struct e2b_order {
    struct e2b_terms terms;
    uint64_t timeout_s;
    struct strlist env;
    json_t *metadata; /* borrowed from the request; may be NULL */
    json_t *policy;   /* for policy_tighten() */
};

/* ERR_INVALID, also for what we don't offer. Free the order after a failure too. */
int e2b_order_read(const json_t *request, struct e2b_order *order, struct err *err);
void e2b_order_free(struct e2b_order *order);
/* ERR_FORBIDDEN if the order would loosen `template`. The caller releases the policy. */
int e2b_order_policy(const struct e2b_order *order, struct policy *template, struct policy **out,
                     struct err *err);

/* One short line, which could go into a header, for the caller to free; NULL if it is absent. */
int e2b_read_name(const json_t *object, const char *key, char **out, struct err *err);
/* Refuses a request whose `key` asks to leave the memory out. */
int e2b_check_whole(const json_t *request, const char *key, struct err *err);
int e2b_read_timeout(const json_t *request, uint64_t *seconds, struct err *err);
int e2b_read_retention(const json_t *request, uint64_t *seconds, struct err *err);

struct e2b_terms e2b_terms_copy(const struct e2b_terms *terms);
void e2b_terms_free(struct e2b_terms *terms);
