#include "pool/box.h"

#include "base/fd.h"
#include "egress/egress.h"
#include "explain/denial_list.h"
#include "explain/layers.h"
#include "io/writer.h"
#include "pool/box_parts.h"
#include "run/guest_messages.h"
#include "sandbox/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHUNK (64 * KIB)
/* More than a pipe or a socket can hold, so a drain gets all that was written before it. */
#define DRAIN_CHUNKS 32
#define BUILD_MS 60000
/* An init that has not answered a stop by then is killed. */
#define STOP_MS 5000

static struct engine *engine_of(const struct sandbox *sandbox)
{
    return sandbox->pool->engine;
}

static bool has_namespaces(const struct sandbox *sandbox)
{
    return sandbox->plan.settings.level == LEVEL_NAMESPACES;
}

static void close_streams(struct sandbox *sandbox)
{
    writer_free(mem_take(&sandbox->frames_out));
    writer_free(mem_take(&sandbox->input));
    egress_close(mem_take(&sandbox->egress));
    engine_close_event(&sandbox->channel);
    engine_close_event(&sandbox->outputs[STREAM_STDOUT]);
    engine_close_event(&sandbox->outputs[STREAM_STDERR]);
}

static void destroy(struct sandbox *sandbox)
{
    TAILQ_REMOVE(&engine_of(sandbox)->sandboxes, sandbox, link);
    close_streams(sandbox);
    engine_close_event(&sandbox->control);
    engine_drop_event(&sandbox->gone);
    fd_close_each(sandbox->fds, READY_FDS);
    json_decref(sandbox->denials);
    buf_free(&sandbox->frames_in);
    plan_free(&sandbox->plan);
    free(sandbox->workspace);
    free(sandbox->home);
    free(sandbox->temp);
    free(sandbox->shared_memory);
    free(sandbox->packages);
    pool_release(sandbox->pool);
    free(sandbox);
}

/* Whoever closes an in-memory file system last pays for emptying it, so that is left to the keeper.
 */
static void drop(struct sandbox *sandbox)
{
    bool strays = !sandbox->orderly && !has_namespaces(sandbox);
    struct order order = order_new(strays ? ORDER_SWEEP : ORDER_DROP);
    order.plan = sandbox->plan;
    order.fds[FD_TREES] = sandbox->fds[READY_WORKSPACE];
    order.fds[FD_TREES + 1] = sandbox->fds[READY_SCRATCH];
    zone_send(sandbox->pool->zone, &order, NULL);
    fd_close(&sandbox->fds[READY_WORKSPACE]);
    fd_close(&sandbox->fds[READY_SCRATCH]);
    destroy(sandbox);
}

/* Hooks may free the sandbox, so whoever calls one holds it meanwhile. */
static void hold(struct sandbox *sandbox)
{
    sandbox->holds++;
}

static void let_go(struct sandbox *sandbox)
{
    if (--sandbox->holds == 0 && sandbox->freed && sandbox->ended)
        drop(sandbox);
}

/* Returns true if more may be waiting. */
static bool read_output(struct sandbox *sandbox, enum stream stream)
{
    if (!sandbox->outputs[stream])
        return false;
    char data[CHUNK];
    ssize_t len = read(event_get_fd(sandbox->outputs[stream]), data, sizeof data);
    if (len == 0)
        engine_close_event(&sandbox->outputs[stream]);
    if (len > 0 && sandbox->hooks && sandbox->hooks->output)
        sandbox->hooks->output(sandbox, sandbox->context, stream,
                               (struct bytes){data, (size_t)len});
    return len == (ssize_t)sizeof data;
}

static void on_output(int fd, short what, void *context)
{
    (void)what;
    struct sandbox *sandbox = context;
    struct event *out = sandbox->outputs[STREAM_STDOUT];
    hold(sandbox);
    read_output(sandbox, out && event_get_fd(out) == fd ? STREAM_STDOUT : STREAM_STDERR);
    let_go(sandbox);
}

static void close_channel(struct sandbox *sandbox)
{
    writer_free(mem_take(&sandbox->frames_out));
    engine_close_event(&sandbox->channel);
}

static void take_frame(struct sandbox *sandbox, const struct frame *frame)
{
    if (sandbox->warm && !sandbox->settled) {
        /* Its first frame, sent before it has seen any code. */
        sandbox->settled = true;
        if (sandbox->hooks && !sandbox->hooks->frame)
            sandbox->idle_cpu_us = sandbox_usage(sandbox).cpu_us;
        if (bytes_equal(frame->type, "ready"))
            return;
    }
    if (sandbox->hooks && sandbox->hooks->frame)
        sandbox->hooks->frame(sandbox, sandbox->context, frame);
}

static bool read_channel(struct sandbox *sandbox)
{
    if (!sandbox->channel)
        return false;
    char data[CHUNK];
    ssize_t len = read(event_get_fd(sandbox->channel), data, sizeof data);
    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    struct buf *input = &sandbox->frames_in;
    ssize_t size = len > 0 ? buf_add(input, data, (size_t)len) : -1;
    size_t used = 0;
    for (struct frame frame; size >= 0 && !sandbox->freed; used += (size_t)size) {
        size = frame_parse((struct bytes){input->data + used, input->len - used}, SANDBOX_FRAME_MAX,
                           &frame);
        if (size <= 0)
            break;
        take_frame(sandbox, &frame);
    }
    buf_consume(input, used);
    if (size < 0)
        close_channel(sandbox);
    return size >= 0;
}

static void on_channel(int fd, short what, void *context)
{
    (void)fd, (void)what;
    hold(context);
    read_channel(context);
    let_go(context);
}

static void drain_output(struct sandbox *sandbox)
{
    for (int stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
        for (int i = 0; i < DRAIN_CHUNKS && read_output(sandbox, stream); i++)
            continue;
}

static void end(struct sandbox *sandbox)
{
    if (sandbox->ended)
        return;
    engine_close_event(&sandbox->control);
    engine_drop_event(&sandbox->gone);
    sandbox->ended = true;
    if (!sandbox->ready && !sandbox->failure)
        sandbox->failure =
            err_set(&sandbox->why, -ECHILD, "it was killed while it was being built");
    drain_output(sandbox);
    for (int i = 0; i < DRAIN_CHUNKS && read_channel(sandbox); i++)
        continue;
    if (sandbox->hooks && sandbox->hooks->ended)
        sandbox->hooks->ended(sandbox, sandbox->context);
}

static void on_gone(int fd, short what, void *context)
{
    (void)fd, (void)what;
    hold(context);
    end(context);
    let_go(context);
}

/* Pid 1 counts as ended only once the kernel has killed and reaped all the rest. */
static void await_init(struct sandbox *sandbox)
{
    engine_close_event(&sandbox->control);
    if (sandbox->fds[READY_INIT] < 0) {
        end(sandbox);
    } else if (!sandbox->gone) {
        sandbox->gone =
            engine_event(engine_of(sandbox), sandbox->fds[READY_INIT], EV_READ, on_gone, sandbox);
        event_add(sandbox->gone, NULL);
    }
}

static void take_ready(struct sandbox *sandbox, int fds[READY_FDS])
{
    for (int i = 0; i < READY_FDS; i++)
        sandbox->fds[i] = fd_take(&fds[i]);
    sandbox->ready = true;
    if (sandbox->stopping)
        return;
    event_remove_timer(sandbox->control);
    if (sandbox->fds[READY_COUNTERS + COUNTER_CPU] < 0 ||
        sandbox->fds[READY_COUNTERS + COUNTER_PEAK] < 0) {
        AUTO_FD proc = open("/proc", O_PATH | O_CLOEXEC);
        sandbox->program = process_pid(proc, sandbox->fds[READY_PROGRAM]);
    }
    if (sandbox->channel)
        event_add(sandbox->channel, NULL);
    if (sandbox->hooks && sandbox->hooks->ready)
        sandbox->hooks->ready(sandbox, sandbox->context);
}

static void take_denial(struct sandbox *sandbox, char *text)
{
    char *target = strchr(text, ' ');
    if (!target)
        return;
    *target++ = '\0';
    denials_add(sandbox->pool->policy, sandbox->plan.settings.level, text, bytes_of(target),
                sandbox->denials);
}

static void take_report(struct sandbox *sandbox, struct report *report, int fds[READY_FDS])
{
    switch (report->kind) {
    case REPORT_READY:
        sandbox->walls = (wall_set)report->value;
        take_ready(sandbox, fds);
        break;
    case REPORT_FAILED:
        if (!sandbox->failure)
            sandbox->failure = err_set(&sandbox->why, report->value < 0 ? report->value : -EIO,
                                       "%s", report->text);
        break;
    case REPORT_OVERRUN:
        sandbox->overrun = sandbox->overrun ? sandbox->overrun : (enum overrun)report->value;
        if (sandbox->hooks && sandbox->hooks->overrun)
            sandbox->hooks->overrun(sandbox, sandbox->context);
        break;
    case REPORT_CROWDED:
        sandbox->crowded = true;
        break;
    case REPORT_DENIED:
        take_denial(sandbox, report->text);
        break;
    case REPORT_CONNECTION:
        if (sandbox->egress)
            egress_serve(sandbox->egress, fd_take(&fds[0]), false);
        break;
    default:
        sandbox->status = report->value;
        sandbox->reported = (struct usage){report->cpu_us, report->peak_bytes};
        sandbox->orderly = report->kind == REPORT_ENDED;
        if (sandbox->orderly)
            end(sandbox);
    }
}

/* Returns true if more may be waiting. */
static bool read_report(struct sandbox *sandbox)
{
    if (!sandbox->control)
        return false;
    struct report report;
    int fds[READY_FDS];
    int rc = report_receive(event_get_fd(sandbox->control), &report, fds, READY_FDS);
    if (rc == 0)
        take_report(sandbox, &report, fds);
    else if (rc != -EAGAIN)
        await_init(sandbox);
    fd_close_each(fds, READY_FDS);
    return rc == 0;
}

static void on_control(int fd, short what, void *context)
{
    (void)fd;
    struct sandbox *sandbox = context;
    hold(sandbox);
    if (what & EV_READ) {
        read_report(sandbox);
    } else {
        if (!sandbox->ready)
            sandbox->failure = err_set(&sandbox->why, -ETIMEDOUT, "it took too long to build");
        process_signal(sandbox->fds[READY_INIT], SIGKILL);
        await_init(sandbox);
    }
    let_go(sandbox);
}

static int connect_streams(struct sandbox *sandbox, struct order *order, struct err *err)
{
    struct engine *engine = engine_of(sandbox);
    const struct {
        enum order_fd place;
        struct event **event;
        event_callback_fn callback;
    } streams[] = {
        {FD_CONTROL, &sandbox->control, on_control},
        {FD_CHANNEL, &sandbox->channel, on_channel},
        {FD_STDOUT, &sandbox->outputs[STREAM_STDOUT], on_output},
        {FD_STDERR, &sandbox->outputs[STREAM_STDERR], on_output},
        {FD_STDIN},
    };
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        int fd = sandbox_make_stream(sandbox, order, streams[i].place);
        if (fd < 0)
            return err_sys(err, "make a sandbox's streams");
        if (streams[i].event)
            *streams[i].event =
                engine_event(engine, fd, EV_READ | EV_PERSIST, streams[i].callback, sandbox);
        else
            sandbox->input = writer_new(engine, fd, true);
    }
    sandbox->frames_out = writer_new(engine, event_get_fd(sandbox->channel), false);
    return 0;
}

int sandbox_order(struct pool *pool, struct template *template, struct sandbox **out,
                  struct err *err)
{
    struct sandbox *sandbox = mem_alloc(sizeof *sandbox);
    sandbox->pool = pool_hold(pool);
    sandbox->plan = plan_copy(&pool->layout.box);
    sandbox->warm = template != NULL;
    sandbox->status = -1;
    sandbox->denials = json_array();
    sandbox->frames_in = buf_with_max(SANDBOX_FRAME_MAX + 2 * CHUNK);
    memset(sandbox->fds, -1, sizeof sandbox->fds);
    TAILQ_INSERT_TAIL(&pool->engine->sandboxes, sandbox, link);
    sandbox_write_plan(sandbox);

    AUTO_ORDER order = order_new(ORDER_BOX);
    order.plan = plan_copy(&sandbox->plan);
    int rc = connect_streams(sandbox, &order, err);
    order.fds[FD_TEMPLATE] = template ? template->fork_fd : -1;
    if (rc == 0)
        rc = zone_send(pool->zone, &order, err);
    order.fds[FD_TEMPLATE] = -1;
    if (rc < 0) {
        destroy(sandbox);
        return rc;
    }
    if (template)
        briefing_expect(sandbox);
    engine_set_timer(sandbox->control, BUILD_MS);
    *out = sandbox;
    return 0;
}

int sandbox_await(struct sandbox *sandbox, struct err *err)
{
    while (sandbox->control && !sandbox->ready && !sandbox->failure) {
        struct pollfd control = {event_get_fd(sandbox->control), POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&control, 1, BUILD_MS)) != 1)
            return err_set(err, -ETIMEDOUT, "it took too long to build");
        read_report(sandbox);
    }
    return sandbox->ready ? 0 : err_set(err, sandbox->failure, "%s", sandbox->why.text);
}

json_t *sandbox_isolation(const struct sandbox *sandbox)
{
    const struct pool *pool = sandbox->pool;
    if (sandbox->walls == walls_planned(&sandbox->plan.settings))
        return json_incref(pool->isolation[sandbox->warm]);
    return layers_describe(&pool->engine->host, &sandbox->plan.settings, sandbox->walls,
                           pool->layout.writable.count > 0, sandbox->warm);
}

void sandbox_attach(struct sandbox *sandbox, const struct sandbox_hooks *hooks, void *context)
{
    sandbox->hooks = hooks;
    sandbox->context = context;
}

void sandbox_stop(struct sandbox *sandbox)
{
    if (sandbox->stopping || !sandbox->control)
        return;
    sandbox->stopping = true;
    report_send(event_get_fd(sandbox->control), &(struct report){.kind = REPORT_STOP}, NULL, 0);
    engine_set_timer(sandbox->control, sandbox->ready ? STOP_MS : BUILD_MS);
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    hold(sandbox);
    sandbox->freed = true;
    sandbox->hooks = NULL;
    if (!sandbox->ended) {
        fd_close(&sandbox->fds[READY_WORKSPACE]);
        fd_close(&sandbox->fds[READY_SCRATCH]);
    }
    if (sandbox->ready && !sandbox->ended && has_namespaces(sandbox) &&
        process_signal(sandbox->fds[READY_INIT], SIGKILL) == 0)
        await_init(sandbox);
    else
        sandbox_stop(sandbox);
    close_streams(sandbox);
    let_go(sandbox);
}

void sandbox_abandon_all(struct engine *engine)
{
    while (!TAILQ_EMPTY(&engine->sandboxes))
        destroy(TAILQ_FIRST(&engine->sandboxes));
}

int sandbox_open_network(struct sandbox *sandbox, struct err *err)
{
    if (!sandbox->plan.settings.proxy_port)
        return 0;
    int rc = egress_open(engine_of(sandbox)->events, sandbox->pool->policy, &sandbox->egress, err);
    if (rc == 0 && sandbox->fds[READY_PROXY] >= 0)
        egress_serve(sandbox->egress, fd_take(&sandbox->fds[READY_PROXY]), true);
    return rc;
}

int sandbox_take_channel(struct sandbox *sandbox)
{
    int fd = event_get_fd(sandbox->channel);
    writer_free(mem_take(&sandbox->frames_out));
    engine_drop_event(&sandbox->channel);
    return fd;
}

static void give_up(struct sandbox *sandbox, int code, const char *what)
{
    sandbox->failure = err_set(&sandbox->why, code, "%s: %s", what, strerror(-code));
    sandbox_stop(sandbox);
}

void sandbox_send(struct sandbox *sandbox, struct bytes frames)
{
    int rc = sandbox->frames_out ? writer_add(sandbox->frames_out, frames) : 0;
    if (rc < 0)
        give_up(sandbox, rc, "pass on the request");
}

void sandbox_give_input(struct sandbox *sandbox, struct bytes data, bool relay)
{
    if (relay) {
        writer_relay(sandbox->input, STDIN_FILENO);
        return;
    }
    int rc = writer_add(sandbox->input, data);
    if (rc < 0)
        give_up(sandbox, rc, "pass on standard input");
    writer_finish(sandbox->input);
}

void sandbox_read_output(struct sandbox *sandbox, bool reading)
{
    for (size_t i = 0; i < COUNT_OF(sandbox->outputs); i++) {
        if (sandbox->outputs[i] && reading)
            event_add(sandbox->outputs[i], NULL);
        else if (sandbox->outputs[i])
            event_del(sandbox->outputs[i]);
    }
}

void sandbox_drain(struct sandbox *sandbox)
{
    hold(sandbox);
    drain_output(sandbox);
    /* Only a broker has anything to say that could not wait. An end is left for the loop. */
    struct report next;
    char head[sizeof(uint64_t) + sizeof next.kind];
    while (!has_namespaces(sandbox) && sandbox->control &&
           recv(event_get_fd(sandbox->control), head, sizeof head, MSG_PEEK) == sizeof head) {
        memcpy(&next.kind, head + sizeof(uint64_t), sizeof next.kind);
        if (next.kind != REPORT_DENIED || !read_report(sandbox))
            break;
    }
    let_go(sandbox);
}

void sandbox_watch(struct sandbox *sandbox, struct timespec began)
{
    struct report report = {.kind = REPORT_WATCH, .began = began};
    int rc = sandbox->control ? report_send(event_get_fd(sandbox->control), &report, NULL, 0) : 0;
    /* Unwatched, it would have no limits. An init that has gone has ended the box itself. */
    if (rc < 0 && rc != -EPIPE && rc != -ECONNRESET)
        give_up(sandbox, rc, "start the watchdog");
}
