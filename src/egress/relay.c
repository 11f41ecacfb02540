#include "egress/relay.h"

#include "base/fd.h"
#include "egress/exchange.h"
#include "io/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#define PIPE_SIZE (256 * KIB)

struct relays {
    struct relays_options options;
    int pipe[2]; /* for splice(); empty between calls */
    unsigned open;
    struct inspector *inspector;
};

struct side {
    int fd;
    struct event *readable, *writable;
    struct buf *pending; /* for this side */
    bool ended;          /* it will send no more */
    bool shut;           /* it will get no more */
};

struct relay {
    struct relays *all;
    const struct settings *settings;
    struct tally *tally;
    struct exchange exchange;
    struct side client, server;
    struct dial *dial;
    struct tally_row *row; /* while it is allowed */
    struct buf opening;    /* the client's first bytes, where they may have to be read afresh */
    bool is_private;       /* the server's address is in network.allow_private */
    bool asking;           /* whether the run itself listens there */
    bool stopped;
    int verdict_fd; /* of a direct connection, until it has been told; else -1 */
};

static int give_up_side(struct side *side)
{
    if (side->fd < 0)
        return -1;
    event_free(side->readable);
    event_free(side->writable);
    side->ended = side->shut = true;
    return fd_take(&side->fd);
}

static void close_side(struct side *side)
{
    fd_close(&(int){give_up_side(side)});
}

static void leave_row(struct relay *relay)
{
    if (relay->row)
        relay->row->users--;
    relay->row = NULL;
}

static void relay_free(struct relay *relay)
{
    leave_row(relay);
    dial_free(relay->dial);
    fd_close(&relay->verdict_fd);
    close_side(&relay->client);
    close_side(&relay->server);
    exchange_free(&relay->exchange);
    buf_free(&relay->opening);
    struct relays *all = relay->all;
    all->options.recount(all->options.context, --all->open);
    free(relay);
}

/* So that a download with no stated length does not pass for whole. */
static void reset_client(struct relay *relay)
{
    struct linger reset = {.l_onoff = 1};
    setsockopt(relay->client.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    close_side(&relay->client);
}

/* The broker may have stopped waiting, and then only a reset tells of a failure. */
static void tell_broker(struct relay *relay, enum verdict verdict)
{
    unsigned char error = verdict == VERDICT_ALLOWED      ? 0
                          : verdict == VERDICT_UNRESOLVED ? EHOSTUNREACH
                          : verdict_refuses(verdict)      ? EACCES
                                                          : ECONNREFUSED;
    fd_write_all(relay->verdict_fd, &error, sizeof error);
    fd_close(&relay->verdict_fd);
    if (error)
        reset_client(relay);
}

/* Ends the way out. The client's side stays until it has our answer, and has closed: closing with
 * its data unread would reset the connection ahead of that answer. */
static void stop(struct relay *relay, enum verdict verdict, const struct ip *address)
{
    struct tally *tally = relay->tally;
    if (relay->row && !relay->exchange.answered)
        tally_retract(tally, relay->row);
    leave_row(relay);
    bool counted = verdict == VERDICT_DESTINATIONS; /* by the note that found no room */
    struct tally_row *row = counted ? NULL : tally_note(tally, &relay->exchange.target, verdict);
    if (row && address)
        ip_text(row->address, address);

    dial_free(mem_take(&relay->dial));
    close_side(&relay->server);
    relay->server.ended = relay->server.shut = true;
    relay->stopped = true;
    if (!relay->exchange.answered && relay->verdict_fd >= 0)
        tell_broker(relay, verdict);
    else if (!relay->exchange.answered)
        exchange_refuse(&relay->exchange, verdict);
    else if (verdict == VERDICT_BYTES)
        reset_client(relay);
}

static void flush(struct side *side, const struct side *source)
{
    struct buf *pending = side->pending;
    if (side->fd >= 0 && !side->shut && pending->len) {
        ssize_t len = write(side->fd, pending->data, pending->len);
        if (len >= 0)
            buf_consume(pending, (size_t)len);
        side->shut = len < 0 && errno != EAGAIN;
    }
    if (side->shut || !pending->len)
        buf_free(pending);
    if (side->fd >= 0 && !side->shut && !pending->len && source->ended) {
        shutdown(side->fd, SHUT_WR);
        side->shut = true;
    }
}

static void watch(struct event *event, bool wanted)
{
    if ((wanted ? event_add(event, NULL) : event_del(event)) < 0)
        _exit(1);
}

static bool is_over(const struct relay *relay)
{
    const struct side *client = &relay->client, *server = &relay->server;
    if (!client->shut)
        return client->ended && relay->exchange.client == CLIENT_OPENING && !relay->stopped;
    /* Shut though the server has more: the client is gone. */
    return !server->ended || (client->ended && server->shut);
}

static void on_inspected(void *context)
{
    relay_free(context);
}

static bool awaits_inspector(const struct relay *relay)
{
    const struct exchange *exchange = &relay->exchange;
    return exchange->inspected && relay->server.fd >= 0 &&
           (exchange->answered || !exchange->tunnel);
}

/* The relay stays, with no side, to hold the connection's place and its row. */
static void hand_over(struct relay *relay)
{
    const struct exchange *exchange = &relay->exchange;
    struct handover handover = {
        .client = give_up_side(&relay->client),
        .server = give_up_side(&relay->server),
        .target = exchange->target,
        .is_tunnel = exchange->tunnel,
        .is_private = relay->is_private,
        .from_client = buf_bytes(exchange->tunnel ? &exchange->from_client : &relay->opening),
        .to_client = buf_bytes(&exchange->to_client),
        .tally = relay->tally,
        .row = relay->row,
        .done = on_inspected,
        .context = relay,
    };
    relay->all->options.inspector_kind->take(relay->all->inspector, &handover);
}

/* Every callback ends here. A side is read only while nothing of its waits to be written. */
static void settle(struct relay *relay)
{
    struct side *client = &relay->client, *server = &relay->server;
    if (relay->asking) {
        watch(client->readable, false);
        return;
    }
    if (relay->verdict_fd >= 0 && relay->exchange.answered)
        tell_broker(relay, VERDICT_ALLOWED);
    if (awaits_inspector(relay)) {
        hand_over(relay);
        return;
    }
    flush(server, client);
    flush(client, server);
    if (is_over(relay)) {
        relay_free(relay);
        return;
    }
    bool listening = relay->stopped || (exchange_wants_client(&relay->exchange) && !relay->dial);
    watch(client->readable, !client->ended && listening && !server->pending->len);
    watch(client->writable, client->pending->len > 0);
    if (server->fd >= 0) {
        watch(server->readable, !server->ended && !client->pending->len);
        watch(server->writable, server->pending->len > 0);
    }
}

static enum verdict charge(struct relay *relay, const struct side *from, size_t len)
{
    if (!relay->row)
        return VERDICT_ALLOWED;
    return tally_charge(relay->tally, relay->row, from == &relay->client, len,
                        relay->settings->max_bytes);
}

static void open_side(struct relay *relay, struct side *side, int fd);

static void on_dialled(void *context, enum verdict verdict, int fd, const struct ip *address)
{
    struct relay *relay = context;
    if (verdict == VERDICT_ALLOWED) {
        if (address)
            ip_text(relay->row->address, address);
        relay->is_private = address && ip_listed(address, &relay->settings->allow_private);
        address = NULL;
        dial_free(mem_take(&relay->dial));
        open_side(relay, &relay->server, fd);
        if (!relay->exchange.inspected)
            verdict = charge(relay, &relay->client,
                             relay->exchange.to_server.len + relay->exchange.from_client.len);
    }
    if (verdict == VERDICT_ALLOWED)
        verdict = exchange_connected(&relay->exchange);
    if (verdict != VERDICT_ALLOWED)
        stop(relay, verdict, address);
    settle(relay);
}

/* A name that is not allowed is never looked up, or DNS would be a way out. */
static enum verdict admit(struct relay *relay)
{
    const struct target *target = &relay->exchange.target;
    if (target_match(target, &relay->settings->allow) == MATCH_NONE)
        return VERDICT_NOT_ALLOWED;
    relay->exchange.inspected = settings_inspect(relay->settings, target);
    if (relay->exchange.inspected && !relay->all->inspector)
        return VERDICT_PROXY_FAILED;
    if (relay->tally->connections++ >= relay->settings->max_connections)
        return VERDICT_CONNECTIONS;
    relay->row = tally_note(relay->tally, target, VERDICT_ALLOWED);
    if (!relay->row)
        return VERDICT_DESTINATIONS;
    relay->row->users++;
    relay->dial = dial_start(relay->all->options.dialer, target, on_dialled, relay);
    return VERDICT_ALLOWED;
}

/* What we wrote for the operator's proxy holds its password, so the request is read afresh. */
static enum verdict leave_upstream(struct relay *relay)
{
    enum verdict verdict = VERDICT_ALLOWED;
    exchange_free(&relay->exchange);
    exchange_init(&relay->exchange, NULL);
    for (struct bytes rest = buf_bytes(&relay->opening); rest.len && verdict == VERDICT_ALLOWED;) {
        size_t len = rest.len < EXCHANGE_INPUT_MAX ? rest.len : EXCHANGE_INPUT_MAX;
        verdict = exchange_from_client(&relay->exchange, (struct bytes){rest.data, len});
        rest = (struct bytes){rest.data + len, rest.len - len};
    }
    return verdict;
}

/* It never leaves the sandbox, so it is neither counted nor recorded. */
static enum verdict lead_back(struct relay *relay, int fd)
{
    open_side(relay, &relay->server, fd);
    enum verdict verdict =
        relay->exchange.upstream_fields ? leave_upstream(relay) : VERDICT_ALLOWED;
    return verdict == VERDICT_ALLOWED ? exchange_connected(&relay->exchange) : verdict;
}

static void on_own_port(void *context, int fd)
{
    struct relay *relay = context;
    relay->asking = false;
    enum verdict verdict = fd < 0 ? admit(relay) : lead_back(relay, fd);
    if (verdict != VERDICT_ALLOWED)
        stop(relay, verdict, NULL);
    settle(relay);
}

/* A port of loopback that the policy names is the host's. Any other is the run's, if it listens. */
static enum verdict route(struct relay *relay)
{
    const struct target *target = &relay->exchange.target;
    struct own_ports *own_ports = relay->all->options.own_ports;
    if (!own_ports || !target_is_loopback(target) ||
        target_match(target, &relay->settings->allow) == MATCH_NAMED)
        return admit(relay);
    relay->asking = true;
    own_ports_ask(own_ports, target->port, on_own_port, relay);
    return VERDICT_ALLOWED;
}

static enum verdict inspect(struct relay *relay, const struct side *from, struct bytes data)
{
    struct exchange *exchange = &relay->exchange;
    bool opening = exchange->client == CLIENT_OPENING;
    if (opening && (exchange->upstream_fields || relay->all->inspector))
        buf_add(&relay->opening, data.data, data.len);
    enum verdict verdict = charge(relay, from, data.len);
    if (verdict == VERDICT_ALLOWED)
        verdict = from == &relay->client ? exchange_from_client(exchange, data)
                                         : exchange_from_server(exchange, data);
    if (verdict != VERDICT_ALLOWED || !opening || exchange->client == CLIENT_OPENING)
        return verdict;
    return route(relay);
}

/* Moves `len` bytes on from the pipe, without copying those that `to` takes at once. */
static enum verdict pass_piped(struct relay *relay, const struct side *from, struct side *to,
                               size_t len)
{
    int pipe = relay->all->pipe[0];
    enum verdict verdict = charge(relay, from, len);
    ssize_t moved =
        verdict == VERDICT_ALLOWED ? splice(pipe, NULL, to->fd, NULL, len, SPLICE_F_NONBLOCK) : 0;
    size_t left = len - (moved > 0 ? (size_t)moved : 0);
    if (left) {
        /* What stayed in the pipe would go to another connection. */
        if (read(pipe, buf_reserve(to->pending, left), left) != (ssize_t)left)
            _exit(1);
        buf_commit(to->pending, left);
    }
    if (verdict != VERDICT_ALLOWED)
        buf_free(to->pending);
    return verdict;
}

static bool is_opaque(const struct relay *relay, const struct side *from)
{
    return from == &relay->client ? relay->exchange.client == CLIENT_OPAQUE
                                  : relay->exchange.server == SERVER_OPAQUE &&
                                        relay->exchange.client != CLIENT_SNIFFING;
}

/* A server that refuses an upload resets it too, and the client must get to read why. */
static bool is_downloading(const struct relay *relay)
{
    return relay->exchange.answered && http_body_is_done(&relay->exchange.body);
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct relay *relay = context;
    struct side *from = fd == relay->client.fd ? &relay->client : &relay->server;
    struct side *to = from == &relay->client ? &relay->server : &relay->client;
    char data[EXCHANGE_INPUT_MAX];
    bool piped = !to->shut && is_opaque(relay, from);
    ssize_t len = piped ? splice(fd, NULL, relay->all->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK)
                        : read(fd, data, sizeof data);
    if (len < 0 && errno != EAGAIN && from == &relay->server && is_downloading(relay)) {
        reset_client(relay);
        relay_free(relay);
        return;
    }
    enum verdict verdict = VERDICT_ALLOWED;
    if (len > 0 && !to->shut)
        verdict = piped ? pass_piped(relay, from, to, (size_t)len)
                        : inspect(relay, from, (struct bytes){data, (size_t)len});
    from->ended = len == 0 || (len < 0 && errno != EAGAIN);
    if (relay->server.ended && relay->exchange.server == SERVER_UPSTREAM && !relay->stopped)
        verdict = VERDICT_UPSTREAM_FAILED;
    if (verdict != VERDICT_ALLOWED)
        stop(relay, verdict, NULL);
    settle(relay);
}

static void on_writable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    settle(context);
}

static void open_side(struct relay *relay, struct side *side, int fd)
{
    struct event_base *events = relay->all->options.events;
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    side->fd = fd;
    side->readable = loop_event(events, fd, EV_READ | EV_PERSIST, on_readable, relay);
    side->writable = loop_event(events, fd, EV_WRITE | EV_PERSIST, on_writable, relay);
}

static struct relay *relay_new(struct relays *relays, int fd)
{
    const struct relays_options *options = &relays->options;
    if (fd_set_nonblocking(fd) < 0)
        _exit(1);
    struct relay *relay = mem_alloc(sizeof *relay);
    *relay = (struct relay){relays, options->settings, options->tally};
    exchange_init(&relay->exchange, options->settings->upstream_fields);
    relay->opening = buf_with_max(HTTP_LONGEST_HEAD + 2 * EXCHANGE_INPUT_MAX);
    relay->client.pending = &relay->exchange.to_client;
    relay->server.pending = &relay->exchange.to_server;
    relay->server.fd = relay->verdict_fd = -1;
    open_side(relay, &relay->client, fd);
    options->recount(options->context, ++relays->open);
    return relay;
}

void relays_add(struct relays *relays, int fd)
{
    settle(relay_new(relays, fd));
}

/* The broker sees only the address, where the client may have asked for localhost. */
static void allow_as_localhost(struct relay *relay)
{
    const struct target *target = &relay->exchange.target;
    struct target localhost = {"localhost", target->port};
    bool usual = strcmp(target->host, "127.0.0.1") == 0 || strcmp(target->host, "::1") == 0;
    if (usual && target_match(&localhost, &relay->settings->allow) != MATCH_NONE &&
        !settings_inspect(relay->settings, &localhost))
        relay->exchange.alias = localhost;
}

void relays_add_direct(struct relays *relays, int fd, struct bytes destination, int verdict_fd)
{
    struct relay *relay = relay_new(relays, fd);
    relay->verdict_fd = verdict_fd;
    enum verdict verdict = exchange_open_direct(&relay->exchange, destination);
    allow_as_localhost(relay);
    if (verdict == VERDICT_ALLOWED)
        verdict = admit(relay);
    if (verdict != VERDICT_ALLOWED)
        stop(relay, verdict, NULL);
    settle(relay);
}

int relays_new(const struct relays_options *options, struct relays **out, struct err *err)
{
    AUTO_FREE struct relays *relays = mem_alloc(sizeof *relays);
    relays->options = *options;
    if (pipe2(relays->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return err_sys(err, "make a pipe");
    fcntl(relays->pipe[0], F_SETPIPE_SZ, (int)PIPE_SIZE); /* a smaller one is only slower */
    const struct inspector_kind *kind = options->inspector_kind;
    if (kind && kind->make(options->events, options->settings, &relays->inspector, err) < 0)
        return -EIO;
    *out = mem_take(&relays);
    return 0;
}
