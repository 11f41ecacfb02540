/* The allowlist proxy, as the engine drives it. The proxy itself is a confined process. */
#pragma once

#include "egress/secrets.h"
#include "policy/policy.h"
#include "sandbox/init_link.h"

#include <event2/event.h>

/* Where a run finds the proxy, on 127.0.0.1. */
#define EGRESS_PORT 3128

/* One run's, or one session's, way out. */
struct egress;

bool egress_wanted(const struct policy *policy);
bool egress_any_covers_loopback(const struct policy *policy);
/* Adds the proxy variables, or with the network off, those that make pip fail at once. */
void egress_environment(const struct policy *policy, const struct strlist *allow,
                        struct strlist *env);

/* `allow` is network.allow with the package indexes' hosts. Borrows `init`. With NULL, the proxy
 * leads nowhere inside the sandbox. */
struct egress *egress_open(struct event_base *events, struct policy *policy,
                           const struct strlist *allow, struct init_link *init);
/* Before it serves, where the policy has secrets or rules. `trust` is from planner/trust.h, and
 * `inherited` is as in a request. If a value can't be had, the network stays closed. */
void egress_inspect(struct egress *egress, struct bytes trust, const struct strlist *inherited,
                    const struct secrets *more);
/* Tells the proxy if a secret's file has changed, as it is told anyway within seconds. Accepts
 * NULL. */
void egress_renew_secrets(struct egress *egress);
/* Hands over a listening socket inside the run's network, or one accepted connection. Takes `fd`.
 */
void egress_serve(struct egress *egress, int fd, bool listening);
/* The same for a connection that the run made straight to `destination`, which is HOST:PORT. One
 * byte on the pipe `verdict_fd`, an errno or 0, says how that went. Takes both. */
void egress_serve_direct(struct egress *egress, int fd, const char *destination, int verdict_fd);
/* Takes [{host, port, allowed, ...}] for every destination since the last call, and appends a
 * {kind, target, hint} to `denials` for each refusal. The proxy reports a decision before it acts
 * on it, so this needs no waiting. The budgets of connections and bytes start again. */
json_t *egress_collect(struct egress *egress, json_t *denials);
/* Cuts every connection. It goes before the last egress_collect(): until then the proxy may yet act
 * on what a program sent before it ended. Accepts NULL. */
void egress_shut(struct egress *egress);
/* Accepts NULL. */
void egress_close(struct egress *egress);
