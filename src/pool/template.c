#include "pool/template.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/frame.h"
#include "planner/view.h"
#include "sandbox/build.h"
#include "sandbox/launch.h"

#include <string.h>
#include <sys/socket.h>

#define TEMPLATES_MAX 8 /* in one zone */
#define SCRATCH_BYTES (64 * MIB)
#define START_MS 300000
/* A template that failed is tried again after this long, doubled for each failure in its zone. */
#define RETRY_MS 500
#define RETRY_DOUBLINGS_MAX 9

struct template *template_hold(struct template *template)
{
    if (template)
        template->references++;
    return template;
}

void template_release(struct template *template)
{
    if (!template || --template->references)
        return;
    free(template->kind);
    free(template->modules);
    plan_free(&template->plan);
    free(template);
}

static void disconnect(struct template *template)
{
    engine_drop_event(&template->news);
    fd_close(&template->fork_fd);
    fd_close(&template->control_fd);
    fd_close(&template->channel_fd);
}

void template_retire(struct template *template)
{
    struct zone *zone = template->zone;
    TAILQ_REMOVE(&zone->templates, template, link);
    template->zone = NULL;
    template->state = TEMPLATE_RETIRED;
    disconnect(template);
    struct order drop = order_new(ORDER_DROP);
    drop.plan = template->plan;
    if (!zone->retired)
        order_send(zone->keeper_fd, &drop, NULL);
    event_active(zone->engine->restock, 0, 0); /* which lets go of its spares */
    template_release(template);
}

void template_retire_idle(struct zone *zone, uint64_t idle_ms)
{
    unsigned doublings =
        zone->failures < RETRY_DOUBLINGS_MAX ? zone->failures : RETRY_DOUBLINGS_MAX;
    for (struct template *template = TAILQ_FIRST(&zone->templates), *next; template;
         template = next) {
        next = TAILQ_NEXT(template, link);
        uint64_t patience =
            template->state == TEMPLATE_FAILED ? (uint64_t)RETRY_MS << doublings : idle_ms;
        if (clock_ms() - template->used_ms >= patience)
            template_retire(template);
    }
}

static void fail(struct template *template, const char *why)
{
    engine_warn(template->zone->engine, "a template%s%s did not start, so runs are slower: %s",
                *template->modules ? " with " : "", template->modules, why);
    template->zone->failures++;
    template->state = TEMPLATE_FAILED;
    template->used_ms = clock_ms();
    disconnect(template);
}

static void on_news(int fd, short what, void *context)
{
    struct template *template = context;
    char data[4096];
    ssize_t len = what & EV_READ ? recv(fd, data, sizeof data, MSG_DONTWAIT) : 0;
    struct frame frame;
    struct report report;
    if (template->state == TEMPLATE_READY) {
        if (len <= 0)
            template_retire(template);
    } else if (len > 0 && frame_parse((struct bytes){data, (size_t)len}, sizeof data, &frame) > 0 &&
               bytes_equal(frame.type, "ready")) {
        template->state = TEMPLATE_READY;
        template->zone->failures = 0;
        event_remove_timer(template->news);
        event_active(template->zone->engine->restock, 0, 0);
    } else if (len == 0 && (what & EV_READ) &&
               report_receive(template->control_fd, &report, NULL, 0) == 0) {
        fail(template, report.text);
    } else {
        fail(template, what & EV_READ ? "the interpreter ended" : "it took too long");
    }
}

void template_add_exec(struct buf *into, const struct strlist *argv, const struct strlist *env,
                       bool keeps_channel)
{
    size_t mark = frame_begin(into, "exec");
    for (size_t i = 0; i < argv->count; i++)
        frame_add_text(into, "arg", argv->items[i]);
    for (size_t i = 0; i < env->count; i++)
        frame_add_text(into, "env", env->items[i]);
    if (keeps_channel)
        frame_add_text(into, "channel", "1");
    frame_end(into, mark);
}

/* A template has a scratch space of its own, and at the namespaces level nothing else to write.
 * Landlock domains only narrow, so at that level its own must hold whatever its forks will need. */
static void write_plan(struct template *template, const struct template_recipe *recipe,
                       struct strlist *env)
{
    struct zone *zone = template->zone;
    struct plan *plan = &template->plan;
    AUTO_FREE char *name = mem_printf("%s-%lu", zone->name, ++zone->serial);
    plan->settings = recipe->box->settings;
    plan->settings.limits.disk_bytes = SCRATCH_BYTES;
    plan_add(plan, GRANT_NAME, name);
    if (plan->settings.level == LEVEL_NAMESPACES) {
        plan_add(plan, GRANT_MEMORY, "/dev/shm");
        plan_add(plan, GRANT_MEMORY, strlist_get(env, "HOME"));
        plan_add(plan, GRANT_MEMORY, "/tmp");
        plan_add(plan, GRANT_WORKSPACE, "/tmp");
        return;
    }
    static const char *const names[] = {"HOME", "TMPDIR", "FUMEHOOD_TMP", "FUMEHOOD_SHM"};
    AUTO_FREE char *folder = mem_printf("%s/%lu/tmp", zone->scratch_dir, zone->serial);
    plan_add(plan, GRANT_PRIVATE, folder);
    plan_add(plan, GRANT_WORKSPACE, folder);
    plan_add(plan, GRANT_WRITE, zone->scratch_dir);
    buf_add(&plan->grants, recipe->box->grants.data, recipe->box->grants.len);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strlist_set(env, names[i], folder);
}

static int connect_to(struct template *template, struct order *order, struct err *err)
{
    const struct {
        int type, *ours, *theirs;
    } pairs[] = {
        {SOCK_SEQPACKET, &template->control_fd, &order->fds[FD_CONTROL]},
        {SOCK_SEQPACKET, &template->fork_fd, &order->fds[FD_TEMPLATE]},
        {SOCK_STREAM, &template->channel_fd, &order->fds[FD_CHANNEL]},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        int pair[2];
        if (socketpair(AF_UNIX, pairs[i].type | SOCK_CLOEXEC, 0, pair) < 0)
            return err_sys(err, "make a socket pair");
        *pairs[i].ours = pair[0];
        *pairs[i].theirs = pair[1];
    }
    return fd_set_nonblocking(template->control_fd) < 0 ? err_sys(err, "set up a socket") : 0;
}

static int launch_template(struct template *template, const struct template_recipe *recipe,
                           struct err *err)
{
    struct zone *zone = template->zone;
    AUTO_STRLIST env = {0};
    strlist_add_all(&env, recipe->env);
    write_plan(template, recipe, &env);
    AUTO_ORDER order = order_new(ORDER_TEMPLATE);
    order.plan = plan_copy(&template->plan);
    int rc = connect_to(template, &order, err);
    if (rc < 0 || (rc = order_send(zone->keeper_fd, &order, err)) < 0)
        return rc;

    AUTO_STRLIST argv = {0};
    strlist_add(&argv, recipe->python);
    strlist_push(&argv, mem_printf("%s/" VIEW_BOOT, zone->own_dir));
    strlist_add(&argv, "template");
    strlist_push(&argv, zone->can_map_code ? mem_printf("%s/" VIEW_NATIVE, zone->own_dir)
                                           : mem_printf("/proc/self/fd/%d", MODULE_FD));
    strlist_add(&argv, template->modules);
    AUTO_BUF frame = buf_with_max(LAUNCH_FRAME_MAX);
    template_add_exec(&frame, &argv, &env, true);
    if (frame.overflowed || send(template->channel_fd, frame.data, frame.len,
                                 MSG_DONTWAIT | MSG_NOSIGNAL) != (ssize_t)frame.len)
        return err_set(err, -E2BIG, "it did not take its arguments");
    template->news =
        engine_event(zone->engine, template->channel_fd, EV_READ | EV_PERSIST, on_news, template);
    engine_set_timer(template->news, START_MS);
    return 0;
}

static void start(struct zone *zone, const struct template_recipe *recipe, preload_set set)
{
    AUTO_BUF modules = buf_with_max(64 * KIB);
    AUTO_FREE char *listed = strlist_join(recipe->modules, ",");
    buf_add_text(&modules, listed);
    preload_names(set, &modules);
    struct template *template = mem_alloc(sizeof *template);
    *template = (struct template){
        .zone = zone,
        .references = 1,
        .used_ms = clock_ms(),
        .kind = mem_strdup(recipe->kind),
        .set = set,
        .modules = mem_strdup(buf_text(&modules)),
        .plan = plan_new(),
        .fork_fd = -1,
        .control_fd = -1,
        .channel_fd = -1,
    };
    TAILQ_INSERT_HEAD(&zone->templates, template, link);
    struct err err;
    if (launch_template(template, recipe, &err) < 0)
        fail(template, err.text);
}

/* Most of the wanted packages, and of those the fewest others. A program that wants none takes
 * none, since a large process is slow to fork and to end. */
static int fitness(preload_set has, preload_set wanted)
{
    return !wanted && has ? -1
                          : 64 * __builtin_popcount(has & wanted) + 32 - __builtin_popcount(has);
}

struct template *template_choose(struct zone *zone, const struct template_recipe *recipe,
                                 preload_set set)
{
    struct template *template, *best = NULL, *oldest = NULL;
    bool provided = false;
    unsigned count = 0, starting = 0;
    template_retire_idle(zone, UNLIMITED);
    TAILQ_FOREACH (template, &zone->templates, link) {
        count++;
        starting += template->state == TEMPLATE_STARTING && template->set;
        oldest = !oldest || template->used_ms < oldest->used_ms ? template : oldest;
        if (strcmp(template->kind, recipe->kind) != 0)
            continue;
        provided |= template->set == set;
        if (template->state == TEMPLATE_READY &&
            fitness(template->set, set) > (best ? fitness(best->set, set) : 0))
            best = template;
    }
    if (best)
        best->used_ms = clock_ms();
    /* Imports are heavy, and outside every run's limits: two at a time. */
    if (provided || (set && starting >= 2))
        return best;
    if (count >= TEMPLATES_MAX && oldest != best)
        template_retire(oldest);
    start(zone, recipe, set);
    return best;
}
