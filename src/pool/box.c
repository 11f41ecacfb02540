#include "pool/box.h"

#include "base/fd.h"
#include "egress/egress.h"
#include "pool/box_names.h"
#include "pool/box_trees.h"
#include "sandbox/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#define BUILD_MS 60000
/* An init that has not answered a stop by then is killed. */
#define STOP_MS 5000
#define GUARDS_MS 30000
#define WARNINGS_MAX 16
#define PROVIDERS_MAX 16

struct boxes {
    struct event_base *events;
    struct workers *workers;
    /* A copy may take minutes, and must hold up neither other plans nor a loop that has no other
     * threads. NULL until a box needs them. */
    struct workers *providers;
    LIST_HEAD(, box) all;
};

struct box {
    LIST_ENTRY(box) link;
    struct event_base *events;
    struct workers *workers;
    struct zone *zone;
    struct policy *policy;
    struct plan plan;
    struct box_folders folders;
    struct box_state state;
    struct provision *provision;
    struct order *unsent; /* while that is being made */

    const struct box_hooks *hooks;
    void *context;
    unsigned holds;
    bool freed;
    bool stopping;
    bool orderly; /* its init saw every process die */

    int fds[READY_FDS];
    struct init_link *init;
    struct frame_stream *channel;
    struct box_streams *streams;
    struct meter *meter;
    struct egress *egress;
    struct box_names names;

    struct strlist warnings;
    void (*guarded)(void *context); /* waits for REPORT_GUARDED */
    void *guarded_context;
    uint64_t uncharged; /* bytes that the init has yet to be told of */
};

static const struct box_hooks no_hooks;

static void close_streams(struct box *box)
{
    frame_stream_free(mem_take(&box->channel));
    box_streams_shut(box->streams);
    egress_close(mem_take(&box->egress));
}

static void destroy(struct box *box)
{
    LIST_REMOVE(box, link);
    close_streams(box);
    box_streams_free(box->streams);
    init_link_free(box->init);
    meter_free(box->meter);
    fd_close_each(box->fds, READY_FDS);
    if (box->provision)
        workers_add(box->workers, (struct chore){provision_free, NULL, box->provision});
    json_decref(box->state.denials);
    strlist_free(&box->warnings);
    strlist_free(&box->names.ring);
    plan_free(&box->plan);
    box_folders_free(&box->folders);
    policy_release(box->policy);
    zone_release(box->zone);
    free(box);
}

/* Whoever closes an in-memory file system last pays for emptying it. We leave that to the keeper.
 */
static void drop(struct box *box)
{
    bool strays = !box->orderly && !plan_traits(&box->plan)->own_processes;
    AUTO_ORDER order = order_new(strays ? ORDER_SWEEP : ORDER_DROP);
    order.plan = plan_copy(&box->plan);
    order.fds[FD_TREES] = fd_take(&box->fds[READY_WORKSPACE]);
    order.fds[FD_TREES + 1] = fd_take(&box->fds[READY_SCRATCH]);
    zone_send(box->zone, &order, NULL);
    box_trees_close(box->workers, &box->plan, &order.fds[FD_TREES], &order.fds[FD_TREES + 1]);
    destroy(box);
}

/* Hooks may free the box, so whoever calls one holds it meanwhile. */
static struct box *hold(struct box *box)
{
    box->holds++;
    return box;
}

static void let_go(struct box **held)
{
    struct box *box = *held;
    if (--box->holds == 0 && box->freed && box->state.ended)
        drop(box);
}

#define HELD CLEANUP(let_go) struct box *

static void on_output(void *context, enum stream stream, struct bytes data)
{
    HELD box = hold(context);
    if (box->hooks->output)
        box->hooks->output(box->context, stream, data);
}

static void on_frame(void *context, const struct frame *frame)
{
    HELD box = hold(context);
    if (box->state.warm && !box->state.settled) {
        /* Its first frame, sent before it has seen any code. */
        box->state.settled = true;
        if (box->meter && !box->hooks->frame)
            meter_note_idle(box->meter);
        if (bytes_equal(frame->type, "ready"))
            return;
    }
    if (box->hooks->frame)
        box->hooks->frame(box->context, frame);
}

static void on_channel_ended(void *context, enum frame_stream_end why)
{
    HELD box = hold(context);
    if (why == FRAMES_UNSENT) {
        box_state_fail(&box->state, -EIO, "the request could not be passed on");
        box_stop(box);
    } else if (why == FRAMES_GARBLED && box->hooks->garbled) {
        box->hooks->garbled(box->context);
    }
}

static void tell_guarded(struct box *box)
{
    void (*guarded)(void *context) = box->guarded;
    box->guarded = NULL;
    if (guarded && !box->freed)
        guarded(box->guarded_context);
}

static void end(struct box *box)
{
    if (box->state.ended)
        return;
    init_link_close(box->init, -1);
    box->state.ended = true;
    if (!box->state.ready)
        box_state_fail(&box->state, -ECHILD, "it was killed while it was being built");
    box_streams_drain(box->streams);
    if (box->channel)
        frame_stream_drain(box->channel);
    if (box->hooks->ended)
        box->hooks->ended(box->context, box);
    tell_guarded(box);
}

static void on_gone(void *context)
{
    HELD box = hold(context);
    end(box);
}

/* Pid 1 counts as ended only once the kernel has killed and reaped all the rest. */
static void await_init(struct box *box)
{
    init_link_close(box->init, box->fds[READY_INIT]);
    if (box->fds[READY_INIT] < 0)
        end(box);
}

static void take_ready(struct box *box, wall_set walls, int fds[READY_FDS])
{
    box->meter = meter_new(fds);
    if (box->state.warm) /* in a rush it gets its run before it has settled */
        meter_note_idle(box->meter);
    for (int i = 0; i < READY_FDS; i++)
        box->fds[i] = fd_take(&fds[i]);
    box->state.walls = walls;
    box->state.ready = true;
    if (box->stopping)
        return;
    init_link_expect(box->init, UNLIMITED);
    frame_stream_listen(box->channel);
    if (box->hooks->ready)
        box->hooks->ready(box->context, box);
}

static void take_exit(struct box *box, const struct report *report)
{
    box->state.status = report->value;
    box->state.ended_us = report->ended_us;
    if (box->meter)
        meter_note_end(box->meter, report->cpu_us, report->peak_bytes);
    box->orderly = report->kind == REPORT_ENDED;
    if (box->orderly)
        end(box);
}

static void on_report(void *context, struct report *report, int fds[READY_FDS])
{
    HELD box = hold(context);
    if (box_state_note(&box->state, report, box->policy, box->plan.settings.level))
        return;
    switch (report->kind) {
    case REPORT_READY:
        take_ready(box, (wall_set)report->value, fds);
        break;
    case REPORT_WARNING:
        if (box->warnings.count < WARNINGS_MAX)
            strlist_add_unique(&box->warnings, report->text);
        break;
    case REPORT_GUARDED:
        if (!box->stopping) {
            init_link_expect(box->init, UNLIMITED);
            tell_guarded(box);
        }
        break;
    case REPORT_CONNECTION:
        if (box->egress && report->text[0])
            egress_serve_direct(box->egress, fd_take(&fds[0]), report->text, fd_take(&fds[1]));
        else if (box->egress)
            egress_serve(box->egress, fd_take(&fds[0]), false);
        break;
    case REPORT_NAMED:
        box_names_note(&box->names, report->text);
        break;
    default:
        take_exit(box, report);
    }
}

/* The kernel drops descriptors that we have no room for, and with them the report. */
static void on_unreadable(void *context, int code)
{
    HELD box = hold(context);
    if (code == -EBADMSG && box->state.ready)
        return;
    if (code == -EBADMSG)
        box_state_fail(&box->state, -EMFILE, "the engine has run out of file descriptors");
    await_init(box);
}

static void on_overdue(void *context)
{
    HELD box = hold(context);
    if (!box->state.ready)
        box_state_fail(&box->state, -ETIMEDOUT, "it took too long to build");
    else if (box->guarded && !box->stopping)
        box_state_fail(&box->state, -ETIMEDOUT, "its guards could not be confirmed");
    process_signal(box->fds[READY_INIT], SIGKILL);
    await_init(box);
}

static int connect_to(struct box *box, const struct template *template, struct order *order)
{
    static const struct init_link_hooks init_hooks = {on_report, on_unreadable, on_overdue,
                                                      on_gone};
    struct frame_stream_hooks hooks = {on_frame, on_channel_ended, box};
    if (!(box->init = init_link_new(box->events, &init_hooks, box, &order->fds[FD_CONTROL])) ||
        !(box->channel = frame_stream_new(box->events, hooks, &order->fds[FD_CHANNEL])) ||
        (template &&
         (order->fds[FD_TEMPLATE] = fcntl(template_fork_fd(template), F_DUPFD_CLOEXEC, 0)) < 0))
        return -errno;
    return box_streams_connect(box->streams, order);
}

static int send_order(struct box *box, struct order *order, struct err *err)
{
    plan_free(&order->plan);
    order->plan = plan_copy(&box->plan);
    init_link_expect(box->init, BUILD_MS);
    return zone_send(box->zone, order, err);
}

/* That closes the far end of its control socket, so a box that was never ordered ends. */
static void drop_unsent(struct box *box)
{
    AUTO_FREE struct order *order = mem_take(&box->unsent);
    if (!order)
        return;
    provision_cancel(box->provision);
    order_free(order);
}

static void provide(void *context)
{
    const struct box *box = context;
    provision_make(box->provision);
}

static void on_provided(void *context)
{
    HELD box = context;
    struct err *why = &box->state.why;
    if (box->unsent && (box_plan_provide(&box->plan, box->provision, &box->folders, why) < 0 ||
                        send_order(box, box->unsent, why) < 0)) {
        box->state.failed = true;
        box_stop(box);
    }
    drop_unsent(box);
}

static int start_providing(struct box *box, const struct box_spec *spec, struct order *order,
                           struct err *err)
{
    struct boxes *boxes = spec->boxes;
    if (!boxes->providers && !(boxes->providers = workers_new(boxes->events, PROVIDERS_MAX)))
        return err_sys(err, "prepare for worker threads");
    box->provision = provision_new(&spec->layout->host_folders, spec->tenant, &box->plan.settings);
    box->unsent = mem_alloc(sizeof *box->unsent);
    *box->unsent = *order;
    *order = order_new(ORDER_BOX);
    workers_add(boxes->providers, (struct chore){provide, on_provided, hold(box)});
    return 0;
}

int box_order(const struct box_spec *spec, const struct template *template, struct box **out,
              struct err *err)
{
    struct box *box = mem_alloc(sizeof *box);
    box->events = spec->boxes->events;
    box->workers = spec->boxes->workers;
    box->zone = zone_hold(spec->zone);
    box->policy = policy_hold(spec->policy);
    box->plan = box_plan_make(spec->zone, spec->layout, !spec->is_trial, &box->folders);
    if (spec->limits)
        box->plan.settings.limits = *spec->limits;
    box->state.warm = template != NULL;
    box->state.status = -1;
    box->state.denials = json_array();
    box->hooks = &no_hooks;
    box->streams = box_streams_new(box->events, on_output, box);
    memset(box->fds, -1, sizeof box->fds);
    LIST_INSERT_HEAD(&spec->boxes->all, box, link);

    AUTO_ORDER order = order_new(ORDER_BOX);
    order.plan.settings = box->plan.settings;
    int rc = connect_to(box, template, &order);
    if (rc < 0)
        err_set(err, rc, "make a sandbox's streams: %s", strerror(-rc));
    else if (!spec->is_trial && host_folders_need_work(&spec->layout->host_folders))
        rc = start_providing(box, spec, &order, err);
    else
        rc = send_order(box, &order, err);
    if (rc < 0) {
        destroy(box);
        return rc;
    }
    if (template) {
        AUTO_BUF greeting = buf_with_max(spec->greeting.len);
        buf_add(&greeting, spec->greeting.data, spec->greeting.len);
        frame_stream_send_all(box->channel, &greeting);
    }
    *out = box;
    return 0;
}

void box_attach(struct box *box, const struct box_hooks *hooks, void *context)
{
    box->hooks = hooks ? hooks : &no_hooks;
    box->context = context;
}

void box_stop(struct box *box)
{
    if (box->stopping || !init_link_is_open(box->init))
        return;
    box->stopping = true;
    drop_unsent(box);
    init_link_send(box->init, &(struct report){.kind = REPORT_STOP}, -1);
    init_link_expect(box->init, box->state.ready ? STOP_MS : BUILD_MS);
}

void box_free(struct box *unwanted)
{
    if (!unwanted)
        return;
    HELD box = hold(unwanted);
    box->freed = true;
    box->hooks = &no_hooks;
    if (!box->state.ended)
        box_trees_close(box->workers, &box->plan, &box->fds[READY_WORKSPACE],
                        &box->fds[READY_SCRATCH]);
    /* An init that has guards looks at them once more, when all else is dead. */
    if (box->state.ready && !box->state.ended && plan_traits(&box->plan)->own_processes &&
        !box_has_guards(box) && process_signal(box->fds[READY_INIT], SIGKILL) == 0)
        await_init(box);
    else
        box_stop(box);
    close_streams(box);
}

struct boxes *boxes_new(struct event_base *events, struct workers *workers)
{
    struct boxes *boxes = mem_alloc(sizeof *boxes);
    boxes->events = events;
    boxes->workers = workers;
    return boxes;
}

void boxes_free(struct boxes *boxes)
{
    workers_finish(boxes->workers);
    workers_free(boxes->providers);
    workers_finish(boxes->workers);
    for (struct box *box = LIST_FIRST(&boxes->all), *next; box; box = next) {
        next = LIST_NEXT(box, link);
        destroy(box);
    }
    free(boxes);
}

const struct box_state *box_state(const struct box *box)
{
    return &box->state;
}

const struct plan *box_plan(const struct box *box)
{
    return &box->plan;
}

const struct box_folders *box_folders(const struct box *box)
{
    return &box->folders;
}

const struct provision *box_provision(const struct box *box)
{
    return box->state.ready ? box->provision : NULL;
}

struct frame_stream *box_channel(const struct box *box)
{
    return box->channel;
}

struct box_streams *box_streams(const struct box *box)
{
    return box->streams;
}

struct init_link *box_init_link(const struct box *box)
{
    return box->init;
}

bool box_is_lost(const struct box *box)
{
    return (box->state.ended && box->state.status < 0 && !box->stopping && !box->state.overrun) ||
           zone_is_broken(box->zone);
}

struct meter *box_meter(const struct box *box)
{
    return box->meter;
}

int box_workspace_fd(const struct box *box)
{
    return box->fds[READY_WORKSPACE];
}

int box_scratch_fd(const struct box *box)
{
    return box->fds[READY_SCRATCH];
}

bool box_is_full(const struct box *box)
{
    return box_trees_are_full(box->fds[READY_SCRATCH]);
}

void box_open_network(struct box *box, const struct layout *layout, const struct strlist *inherited)
{
    if (!box->plan.settings.proxy_port)
        return;
    box->egress = egress_open(box->events, box->policy, &layout->destinations, box->init);
    if (layout->trust.len)
        egress_inspect(box->egress, buf_bytes(&layout->trust), inherited, &layout->indexes.secrets);
    if (box->fds[READY_PROXY] >= 0)
        egress_serve(box->egress, fd_take(&box->fds[READY_PROXY]), true);
}

const struct strlist *box_names(const struct box *box)
{
    return &box->names.ring;
}

void box_give_names(struct box *box, const struct strlist *names)
{
    box_names_give(&box->names, names, box->init);
}

void box_renew_secrets(struct box *box)
{
    egress_renew_secrets(box->egress);
}

json_t *box_collect_network(struct box *box, bool last, json_t *denials)
{
    if (last)
        egress_shut(box->egress);
    return box->egress ? egress_collect(box->egress, denials) : NULL;
}

void box_watch(struct box *box, struct timespec began)
{
    struct report report = {.kind = REPORT_WATCH, .began = began};
    int rc = init_link_send(box->init, &report, -1);
    /* Unwatched, it would have no limits. An init that has gone has ended the box itself. */
    if (rc < 0 && rc != -EPIPE) {
        box_state_fail(&box->state, rc, "the watchdog could not be started");
        box_stop(box);
    }
}

void box_charge(struct box *box, uint64_t bytes)
{
    struct report report = {.kind = REPORT_GIVEN, .given_bytes = box->uncharged += bytes};
    if (box->uncharged && walls_watch_disk(&box->plan) &&
        init_link_send(box->init, &report, -1) == 0)
        box->uncharged = 0;
}

bool box_has_guards(const struct box *box)
{
    struct grant grant;
    PLAN_EACH (&box->plan, grant)
        if (grant_is_guard(grant.kind))
            return true;
    return false;
}

void box_confirm_guards(struct box *box, void (*guarded)(void *context), void *context)
{
    if (box->state.ended || (!box->stopping && !box_has_guards(box))) {
        guarded(context);
        return;
    }
    box->guarded = guarded;
    box->guarded_context = context;
    if (box->stopping)
        return;
    int rc = init_link_send(box->init, &(struct report){.kind = REPORT_GUARD}, -1);
    init_link_expect(box->init, GUARDS_MS);
    if (rc < 0 && rc != -EPIPE) {
        box_state_fail(&box->state, rc, "its guards could not be confirmed");
        box_stop(box);
    }
}

void box_take_warnings(struct box *box, struct strlist *into)
{
    strlist_add_all(into, &box->warnings);
    strlist_free(&box->warnings);
}

void box_clear_notes(struct box *box)
{
    box->state.overrun = OVERRUN_NONE;
    box->state.crowded = false;
    json_array_clear(box->state.denials);
}

void box_read_output(struct box *box, bool reading)
{
    box_streams_read(box->streams, reading);
}

/* Only a broker has anything to say that could not wait. An end is left for the loop. */
static void hear_broker(struct box *box)
{
    enum { HEARD_MAX = 512 }; /* more than the link holds; a run may never stop adding to them */
    struct init_link *init = box->init;
    for (int heard = 0; heard < HEARD_MAX; heard++)
        if (!init_link_take(init, REPORT_DENIED) && !init_link_take(init, REPORT_NAMED) &&
            !init_link_take(init, REPORT_CONNECTION))
            return;
}

void box_drain(struct box *full)
{
    HELD box = hold(full);
    box_streams_drain(box->streams);
    if (plan_traits(&box->plan)->brokered || box->egress)
        hear_broker(box);
}

bool box_kill_if_alone(struct box *box)
{
    /* A process with SIGKILL pending can't finish a fork, so the count can only fall from here.
     * The one that is left must be it, not another that has outlived it. */
    int program = box->fds[READY_PROGRAM];
    return (box->state.walls & WALL_PIDS_CGROUP) && process_signal(program, SIGKILL) == 0 &&
           meter_count_tasks(box->meter) == 1 && process_signal(program, 0) == 0;
}
