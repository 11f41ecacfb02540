#include "server/route_ports.h"

#include "base/clock.h"
#include "base/fd.h"
#include "io/loop.h"
#include "io/tcp.h"
#include "run/publisher.h"
#include "server/inflow.h"
#include "server/live_run.h"

#include <string.h>
#include <unistd.h>

#define PIECE_SIZE (128 * KIB)
#define NOTE_USE_EVERY_MS 100

struct port_call {
    struct api_call *call;
    uint16_t port;
    bool of_session;
    uint64_t noted_ms;
    struct errand *errand;
    int fd; /* the connection inside, or the listener */

    struct event *readable; /* NULL once that direction has ended, */
    struct inflow *inflow;  /* and likewise */
    struct publisher *publisher;
};

static struct api_call *port_call_free(struct port_call *state, bool whole)
{
    struct api_call *call = state->call;
    errand_cancel(state->errand);
    publisher_free(state->publisher);
    inflow_free(state->inflow);
    loop_drop(&state->readable);
    (whole ? fd_close : tcp_reset)(&state->fd);
    free(state);
    return call;
}

static void on_gone(struct api_call *call)
{
    api_finish(port_call_free(api_state(call), false), false);
}

static struct session *find_session(const struct port_call *state)
{
    return tenant_find_session(api_tenant(state->call), api_target(state->call)->session_id, NULL);
}

static void note_use(void *context)
{
    struct port_call *state = context;
    if (!state->of_session || clock_ms() - state->noted_ms < NOTE_USE_EVERY_MS)
        return;
    state->noted_ms = clock_ms();
    struct session *session = find_session(state);
    if (session)
        session_note_use(session);
}

/* One connection, carried by the call. */

/* The end of a reply has a deadline, which a slow reader here must not be held to. */
static void finish_if_over(struct port_call *state)
{
    if (!state->readable && !state->inflow && http_is_drained(api_connection(state->call)))
        api_finish(port_call_free(state, true), true);
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct port_call *state = context;
    struct connection *connection = api_connection(state->call);
    char piece[PIECE_SIZE];
    ssize_t len = read(fd, piece, sizeof piece);
    if (len > 0) {
        note_use(state);
        http_send(connection, (struct bytes){piece, (size_t)len});
        if (http_is_behind(connection))
            event_del(state->readable);
    } else if (len == 0) {
        loop_drop(&state->readable);
        http_end_sending(connection);
        finish_if_over(state);
    } else if (errno != EAGAIN) {
        on_gone(state->call);
    }
}

static void on_drained(struct api_call *call)
{
    struct port_call *state = api_state(call);
    if (state->readable)
        event_add(state->readable, NULL);
    finish_if_over(state);
}

static void on_piece(struct api_call *call, struct bytes data)
{
    struct port_call *state = api_state(call);
    note_use(state);
    if (state->inflow)
        inflow_add(state->inflow, data);
}

static void on_end(struct api_call *call)
{
    const struct port_call *state = api_state(call);
    if (state->inflow)
        inflow_end(state->inflow);
}

static void on_inflow_over(struct api_call *call)
{
    struct port_call *state = api_state(call);
    inflow_free(mem_take(&state->inflow));
    finish_if_over(state);
}

static void refuse_connection(struct api_call *call, uint16_t port, int code)
{
    struct err err;
    if (code == -ECONNREFUSED) {
        api_refuse(call, 502, "nothing in the sandbox listens on port %u", port);
        return;
    }
    if (code == -EPIPE)
        err_refuse(&err, ERR_NOT_FOUND, "the sandbox has ended");
    else
        err_set(&err, code, "connect to port %u: %s", port, strerror(-code));
    api_fail(call, &err);
}

static void on_connected(void *context, int code, int *fds)
{
    struct port_call *state = context;
    uint16_t port = state->port;
    state->errand = NULL;
    if (code < 0) {
        refuse_connection(port_call_free(state, true), port, code);
        return;
    }
    state->fd = fd_take(&fds[0]);
    tcp_send_at_once(state->fd);
    state->inflow = inflow_new(state->call, state->fd, on_inflow_over);
    state->readable = loop_event(api_site(state->call)->events, state->fd, EV_READ | EV_PERSIST,
                                 on_readable, state);
    http_upgrade(api_connection(state->call));
    on_drained(state->call);
}

/* A private server is on its caller's machine, so it can listen in the caller's stead, and spare
 * each byte two copies. It does until the client ends its direction of the call. */

static struct errand *connect_session(void *state, uint16_t port, errand_done *done, void *context)
{
    struct session *session = find_session(state);
    return session ? session_connect(session, port, done, context) : NULL;
}

static void stop_listening(struct api_call *call)
{
    api_finish(port_call_free(api_state(call), true), true);
}

static int start_listening(struct port_call *state, struct bytes where, struct err *err)
{
    static const struct api_hooks hooks = {.end = stop_listening, .gone = on_gone};
    uint64_t number;
    if (!http_parse_number(where, &number) || number > UINT16_MAX)
        return err_refuse(err, ERR_INVALID, "'listen' must be a port, or 0 for any");
    uint16_t port = (uint16_t)number;
    if ((state->fd = tcp_listen_on_loopback(&port, err)) < 0)
        return state->fd;
    int rc = publisher_new(api_site(state->call)->events, state->fd, state->port,
                           &(struct publisher_hooks){connect_session, note_use, state},
                           &state->publisher, err);
    if (rc < 0)
        return rc;
    AUTO_FREE char *text = mem_printf("%u", port);
    api_accept(state->call, &hooks, state);
    http_upgrade(api_connection(state->call));
    http_send(api_connection(state->call), bytes_of(text));
    return 0;
}

/* NULL after refusing the call. */
static struct port_call *begin(struct api_call *call)
{
    static const struct api_hooks hooks = {on_piece, on_end, on_drained, on_gone};
    const struct http_head *head = api_head(call);
    uint64_t port;
    if (!http_parse_number(bytes_of(api_target(call)->file), &port) || !port || port > UINT16_MAX) {
        api_refuse(call, 400, "a port is a number from 1 to 65535");
        return NULL;
    }
    if (!head->asks_upgrade || strcmp(head->method, "GET") != 0) {
        api_refuse(call, 400,
                   "this route needs the header Upgrade: " HTTP_UPGRADE_PROTOCOL
                   ", which a proxy on the way must pass on");
        return NULL;
    }
    struct port_call *state = mem_alloc(sizeof *state);
    *state = (struct port_call){call, (uint16_t)port, .fd = -1};
    api_accept(call, &hooks, state);
    return state;
}

void route_session_port(struct api_call *call)
{
    struct session *session = api_find_session(call);
    struct port_call *state = session ? begin(call) : NULL;
    if (!state)
        return;
    state->of_session = true;
    struct bytes where = http_query_value(api_head(call)->query, "listen");
    struct err err;
    if (!where.data || !api_site(call)->private)
        state->errand = session_connect(session, state->port, on_connected, state);
    else if (start_listening(state, where, &err) < 0)
        api_fail(port_call_free(state, true), &err);
}

void route_run_port(struct api_call *call)
{
    struct access *access =
        live_runs_find(api_site(call)->live_runs, api_tenant(call), api_target(call)->session_id);
    if (!access) {
        api_refuse(call, 404, "there is no such run, or it has ended");
        return;
    }
    struct port_call *state = begin(call);
    if (state && !(state->errand = access_connect(access, state->port, on_connected, state)))
        on_connected(state, -EPIPE, NULL);
}
