#include "egress/dial.h"

#include "base/clock.h"
#include "base/fd.h"
#include "http/resolver.h"
#include "io/loop.h"

#include <ifaddrs.h>
#include <string.h>

enum {
    FAMILY_MAX = 8, /* of the addresses that are tried */
    RESOLVE_MS = 12000,
    /* Behind a company's proxy, outside names often get no answer at all. */
    RESOLVE_BEHIND_PROXY_MS = 2000,
    /* Within that, or half an answer would count as none, and go unchecked. */
    STRAGGLER_BEHIND_PROXY_S = 1,
    CONNECT_MS = 15000,
    CONNECT_WITH_MORE_TO_TRY_MS = 3000,
};

struct dialer {
    struct event_base *events;
    const struct settings *settings;
    struct resolver *resolver;
    struct strlist own; /* the host's addresses */
};

struct dial {
    const struct dialer *dialer;
    struct target target;
    bool to_upstream; /* the target has passed, and we are after the operator's proxy */
    struct lookup *lookup;
    union address addresses[2 * FAMILY_MAX];
    size_t count, next;
    bool starved; /* an address went untried for want of a socket */
    int fd;
    struct event *connected;
    dial_done *done;
    void *context;
};

static const char *const inner_domains[] = {"internal", "local", "localdomain", "home.arpa"};

/* A service that listens on every address is as exposed through the host's public one. */
static int list_own_addresses(struct strlist *own, struct err *err)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return err_sys(err, "list the host's own addresses, which takes a netlink socket");
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        struct ip address;
        char text[IP_TEXT_SIZE];
        if (each->ifa_addr && ip_from_socket(each->ifa_addr, &address))
            strlist_add(own, ip_text(text, &address));
    }
    freeifaddrs(all);
    return 0;
}

int dialer_new(struct event_base *events, const struct settings *settings, struct dialer **out,
               struct err *err)
{
    struct dialer dialer = {events, settings};
    unsigned straggler_s =
        settings->upstream_fields ? STRAGGLER_BEHIND_PROXY_S : RESOLVER_STRAGGLER_S;
    int rc = list_own_addresses(&dialer.own, err);
    if (rc == 0)
        rc = resolver_new(events, straggler_s, &dialer.resolver, err);
    if (rc < 0) {
        strlist_free(&dialer.own);
        return rc;
    }
    *out = mem_alloc(sizeof **out);
    **out = dialer;
    return 0;
}

static void finish(struct dial *dial, enum verdict verdict, const union address *address)
{
    if (dial->to_upstream && (verdict == VERDICT_UNRESOLVED || verdict == VERDICT_UNREACHABLE))
        verdict = VERDICT_UPSTREAM_FAILED;
    struct ip ip;
    bool told = address && !dial->to_upstream && ip_from_socket(&address->any, &ip);
    loop_drop(&dial->connected);
    dial->done(dial->context, verdict, fd_take(&dial->fd), told ? &ip : NULL);
}

static void connect_next(struct dial *dial);

static void on_connected(int fd, short what, void *context)
{
    struct dial *dial = context;
    int error = 0;
    socklen_t len = sizeof error;
    if ((what & EV_WRITE) && getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) == 0 && !error)
        finish(dial, VERDICT_ALLOWED, &dial->addresses[dial->next - 1]);
    else
        connect_next(dial);
}

static bool begin_connecting(struct dial *dial, const union address *to)
{
    dial->fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->fd < 0 || (connect(dial->fd, &to->any, address_len(to)) < 0 && errno != EINPROGRESS))
        return false;
    struct timeval timeout =
        clock_interval(dial->next < dial->count ? CONNECT_WITH_MORE_TO_TRY_MS : CONNECT_MS);
    dial->connected = loop_event(dial->dialer->events, dial->fd, EV_WRITE, on_connected, dial);
    return event_add(dial->connected, &timeout) == 0;
}

static void connect_next(struct dial *dial)
{
    for (;;) {
        loop_drop(&dial->connected);
        fd_close(&dial->fd);
        if (dial->next == dial->count)
            break;
        if (begin_connecting(dial, &dial->addresses[dial->next++]))
            return;
        dial->starved |= errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
    }
    if (!dial->count)
        finish(dial, VERDICT_UNRESOLVED, NULL);
    else
        finish(dial, dial->starved ? VERDICT_OVERLOADED : VERDICT_UNREACHABLE, &dial->addresses[0]);
}

static void keep(struct dial *dial, const union address *address)
{
    size_t alike = 0;
    for (size_t i = 0; i < dial->count; i++)
        alike += dial->addresses[i].any.sa_family == address->any.sa_family;
    if (alike < FAMILY_MAX)
        dial->addresses[dial->count++] = *address;
}

static void on_upstream_resolved(void *context, const union address *found, size_t count)
{
    struct dial *dial = context;
    dial->lookup = NULL;
    for (size_t i = 0; i < count; i++)
        keep(dial, &found[i]);
    connect_next(dial);
}

static bool is_allowed(const struct dialer *dialer, const union address *address)
{
    struct ip ip;
    return ip_from_socket(&address->any, &ip) &&
           ip_allowed(&ip, &dialer->settings->allow_private, &dialer->own);
}

/* `any` is public hosts, and the operator's proxy may resolve inner names that we can't. */
static bool is_unlisted_inner_name(const struct dial *dial)
{
    bool inner = !strchr(dial->target.host, '.');
    for (size_t i = 0; i < COUNT_OF(inner_domains); i++)
        inner = inner || target_within(&dial->target, inner_domains[i]);
    return inner && target_match(&dial->target, &dial->dialer->settings->allow) != MATCH_NAMED;
}

/* The operator's proxy chooses among the addresses, so all of them must pass. */
static void on_resolved_behind_proxy(void *context, const union address *found, size_t count)
{
    struct dial *dial = context;
    const struct dialer *dialer = dial->dialer;
    dial->lookup = NULL;
    bool passes = count || !(dial->target.numeric || is_unlisted_inner_name(dial));
    for (size_t i = 0; i < count; i++)
        passes = passes && is_allowed(dialer, &found[i]);
    if (!passes) {
        finish(dial, VERDICT_PRIVATE, NULL);
        return;
    }
    const struct target *upstream = &dialer->settings->upstream;
    dial->to_upstream = true;
    dial->lookup = resolver_start(dialer->resolver, upstream->host, upstream->port, RESOLVE_MS,
                                  on_upstream_resolved, dial);
}

static void on_resolved(void *context, const union address *found, size_t count)
{
    struct dial *dial = context;
    dial->lookup = NULL;
    for (size_t i = 0; i < count; i++)
        if (is_allowed(dial->dialer, &found[i]))
            keep(dial, &found[i]);
    if (count && !dial->count)
        finish(dial, VERDICT_PRIVATE, &found[0]);
    else
        connect_next(dial);
}

struct dial *dial_start(const struct dialer *dialer, const struct target *target, dial_done *done,
                        void *context)
{
    struct dial *dial = mem_alloc(sizeof *dial);
    *dial = (struct dial){
        .dialer = dialer, .target = *target, .fd = -1, .done = done, .context = context};
    bool behind = dialer->settings->upstream_fields;
    dial->lookup = resolver_start(dialer->resolver, target->host, target->port,
                                  behind ? RESOLVE_BEHIND_PROXY_MS : RESOLVE_MS,
                                  behind ? on_resolved_behind_proxy : on_resolved, dial);
    return dial;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    resolver_cancel(dial->lookup);
    loop_drop(&dial->connected);
    fd_close(&dial->fd);
    free(dial);
}
