#include "http/resolver.h"

#include "base/text.h"
#include "io/loop.h"

#include <arpa/inet.h>
#include <event2/dns.h>
#include <string.h>

#define FIND_MS 30000

struct resolver {
    struct event_base *events;
    struct evdns_base *dns;
};

struct lookup {
    uint16_t port;
    union address *found;
    size_t count;
    bool asking;         /* libevent holds it until it has answered */
    struct event *timer; /* NULL once nobody waits for it */
    lookup_done *done;
    void *context;
};

static void ignore_message(int severity, const char *message)
{
    (void)severity, (void)message;
}

int resolver_new(struct event_base *events, unsigned straggler_s, struct resolver **out,
                 struct err *err)
{
    evdns_set_log_fn(ignore_message);
    struct evdns_base *dns = evdns_base_new(events, 0);
    if (!dns)
        return err_set(err, -EIO, "can't start the resolver");
    /* Some home routers answer in another letter case than they were asked in. */
    evdns_base_set_option(dns, "randomize-case:", "0");
    AUTO_FREE char *seconds = mem_printf("%u", straggler_s);
    evdns_base_set_option(dns, "getaddrinfo-allow-skew:", seconds);
    /* With no such file it reads /etc/hosts all the same, and asks 127.0.0.1. */
    evdns_base_resolv_conf_parse(dns, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    *out = mem_alloc(sizeof **out);
    **out = (struct resolver){events, dns};
    return 0;
}

static void add(struct lookup *lookup, union address address)
{
    *address_port(&address) = htons(lookup->port);
    lookup->found = mem_resize(lookup->found, lookup->count + 1, sizeof address);
    lookup->found[lookup->count++] = address;
}

static void add_family(struct lookup *lookup, const struct evutil_addrinfo *each, int family)
{
    for (; each; each = each->ai_next) {
        if (each->ai_family != family)
            continue;
        union address address = {.un = {0}};
        memcpy(&address, each->ai_addr, each->ai_addrlen);
        add(lookup, address);
    }
}

static bool is_localhost(const char *host)
{
    AUTO_FREE char *name = mem_printf(".%s%s", host, text_ends(host, ".") ? "" : ".");
    return text_ends(text_lower(name), ".localhost.");
}

/* Short spellings of IPv4, which libevent would take for names, and RFC 6761 6.3. */
static void add_known(struct lookup *lookup, const char *host)
{
    union address v4 = {.in = {.sin_family = AF_INET}};
    if (inet_aton(host, &v4.in.sin_addr)) {
        add(lookup, v4);
    } else if (is_localhost(host)) {
        v4.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        add(lookup, v4);
        add(lookup,
            (union address){.in6 = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback}});
    }
}

void resolver_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    loop_drop(&lookup->timer);
    free(mem_take(&lookup->found));
    if (!lookup->asking)
        free(lookup);
}

static void on_answer(int error, struct evutil_addrinfo *found, void *context)
{
    (void)error;
    struct lookup *lookup = context;
    lookup->asking = false;
    if (lookup->timer) {
        add_family(lookup, found, AF_INET);
        add_family(lookup, found, AF_INET6);
        loop_set_timer(lookup->timer, 0);
    } else {
        free(lookup);
    }
    if (found)
        evutil_freeaddrinfo(found);
}

static void on_time(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct lookup *lookup = context;
    lookup->done(lookup->context, lookup->found, lookup->count);
    resolver_cancel(lookup);
}

struct lookup *resolver_start(struct resolver *resolver, const char *host, uint16_t port,
                              uint64_t timeout_ms, lookup_done *done, void *context)
{
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    *lookup = (struct lookup){.port = port, .done = done, .context = context};
    lookup->timer = loop_timer(resolver->events, on_time, lookup);
    add_known(lookup, host);
    lookup->asking = !lookup->count;
    loop_set_timer(lookup->timer, lookup->asking ? timeout_ms : 0);
    struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    if (lookup->asking)
        evdns_getaddrinfo(resolver->dns, host, NULL, &hints, on_answer, lookup);
    return lookup;
}

struct search {
    struct event_base *events;
    union address *found;
    size_t count;
};

static void on_found(void *context, const union address *found, size_t count)
{
    struct search *search = context;
    search->found = count ? (union address *)mem_copy(found, count * sizeof *found) : NULL;
    search->count = count;
    event_base_loopexit(search->events, NULL);
}

int resolver_find(const struct endpoint *endpoint, union address **found, struct err *err)
{
    struct search search = {event_base_new()};
    if (!search.events)
        return err_set(err, -EIO, "can't make an event loop");
    AUTO_FREE struct resolver *resolver = NULL;
    int rc = resolver_new(search.events, RESOLVER_STRAGGLER_S, &resolver, err);
    if (resolver) {
        resolver_start(resolver, endpoint->host, endpoint->port, FIND_MS, on_found, &search);
        event_base_dispatch(search.events);
        evdns_base_free(resolver->dns, 0);
    }
    event_base_free(search.events);
    *found = search.found;
    if (rc == 0 && !search.count)
        return err_set(err, -EHOSTUNREACH, "found no address for '%s' in /etc/hosts or by DNS",
                       endpoint->host);
    return rc < 0 ? rc : (int)search.count;
}
