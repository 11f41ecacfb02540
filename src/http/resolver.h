/* Finds a host's addresses in /etc/hosts, or by DNS as /etc/resolv.conf says.
 *
 * Never by the C library: it opens files at each lookup, which the proxy may not, and loads the
 * modules that nsswitch.conf names, which are made for another C library than a static binary's. */
#pragma once

#include "http/address.h"

#include <event2/event.h>

struct resolver;
struct lookup;

/* Those of IPv4 come first: where it is missing it fails at once, while broken IPv6 tends to hang.
 * They are borrowed for the call. With no answer in time, there are none. */
typedef void lookup_done(void *context, const union address *found, size_t count);

/* Reads the files, and opens its sockets, now. Once one family has been answered, the other may
 * take `straggler_s` seconds more. */
int resolver_new(struct event_base *events, unsigned straggler_s, struct resolver **out,
                 struct err *err);
#define RESOLVER_STRAGGLER_S 3

/* `done` is called once, never from within this call, and then the lookup is gone. */
struct lookup *resolver_start(struct resolver *resolver, const char *host, uint16_t port,
                              uint64_t timeout_ms, lookup_done *done, void *context);
/* Accepts NULL. */
void resolver_cancel(struct lookup *lookup);

/* A whole lookup, for a caller with no loop to hold up. Returns how many addresses `*found` has,
 * which is never 0. The caller frees it. */
int resolver_find(const struct endpoint *endpoint, union address **found, struct err *err);
