#include "pool/template.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/frame.h"
#include "io/loop.h"
#include "planner/view.h"
#include "sandbox/build.h"
#include "sandbox/launch.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define TEMPLATES_MAX 8 /* in one zone */
#define SCRATCH_BYTES (64 * MIB)
#define START_MS 300000
/* A template that failed is tried again after this long, doubled for each failure in a row. */
#define RETRY_MS 500
#define RETRY_DOUBLINGS_MAX 9

struct templates {
    struct event_base *events;
    struct templates_hooks hooks;
    TAILQ_HEAD(, template) all;
};

struct template
{
    TAILQ_ENTRY(template) link;
    struct templates *templates;
    struct zone *zone; /* held until it is retired */
    unsigned references;
    enum template_state state;
    uint64_t used_ms;
    unsigned failures; /* of it and its forerunners, in a row */

    char *kind;
    preload_set set;
    char *modules;

    struct plan plan;
    int fork_fd;
    int control_fd;
    int channel_fd;
    struct event *news;
};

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
    loop_drop(&template->news);
    fd_close(&template->fork_fd);
    fd_close(&template->control_fd);
    fd_close(&template->channel_fd);
}

static void retire(struct template *template)
{
    struct templates *templates = template->templates;
    TAILQ_REMOVE(&templates->all, template, link);
    template->state = TEMPLATE_RETIRED;
    disconnect(template);
    AUTO_ORDER drop = order_new(ORDER_DROP);
    drop.plan = plan_copy(&template->plan);
    if (!zone_is_retired(template->zone))
        zone_send(template->zone, &drop, NULL);
    zone_release(mem_take(&template->zone));
    templates->hooks.changed(templates->hooks.context);
    template_release(template);
}

static void fail(struct template *template, const char *why)
{
    const struct templates_hooks *hooks = &template->templates->hooks;
    AUTO_FREE char *text = mem_printf("a template%s%s did not start, so runs are slower: %s",
                                      *template->modules ? " with " : "", template->modules, why);
    hooks->warn(hooks->context, text);
    template->failures += template->failures < RETRY_DOUBLINGS_MAX;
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
            retire(template);
    } else if (len > 0 && frame_parse((struct bytes){data, (size_t)len}, sizeof data, &frame) > 0 &&
               bytes_equal(frame.type, "ready")) {
        template->state = TEMPLATE_READY;
        template->failures = 0;
        event_remove_timer(template->news);
        template->templates->hooks.changed(template->templates->hooks.context);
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
    plan->settings = recipe->box->settings;
    plan->settings.limits.disk_bytes = SCRATCH_BYTES;
    AUTO_FREE char *own = zone_name_plan(zone, plan);
    if (plan_traits(plan)->private_root) {
        plan_add(plan, GRANT_MEMORY, "/dev/shm");
        plan_add(plan, GRANT_MEMORY, strlist_get(env, "HOME"));
        plan_add(plan, GRANT_MEMORY, "/tmp");
        plan_add(plan, GRANT_WORKSPACE, "/tmp");
        return;
    }
    static const char *const names[] = {"HOME", "TMPDIR", "FUMEHOOD_TMP", "FUMEHOOD_SHM"};
    AUTO_FREE char *folder = mem_printf("%s/tmp", own);
    plan_add(plan, GRANT_PRIVATE, folder);
    plan_add(plan, GRANT_WORKSPACE, folder);
    plan_add(plan, GRANT_WRITE, zone_scratch_dir(zone));
    if (recipe->store)
        plan_add(plan, GRANT_WRITE, recipe->store);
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
    if (rc < 0 || (rc = zone_send(zone, &order, err)) < 0)
        return rc;

    AUTO_STRLIST argv = {0};
    strlist_add(&argv, recipe->python);
    strlist_push(&argv, mem_printf("%s/" VIEW_BOOT, zone_own_dir(zone)));
    strlist_add(&argv, "template");
    strlist_push(&argv, zone_can_map_code(zone) ? mem_printf("%s/" VIEW_NATIVE, zone_own_dir(zone))
                                                : mem_printf("/proc/self/fd/%d", MODULE_FD));
    strlist_add(&argv, template->modules);
    AUTO_BUF frame = buf_with_max(LAUNCH_FRAME_MAX);
    template_add_exec(&frame, &argv, &env, true);
    if (frame.overflowed || send(template->channel_fd, frame.data, frame.len,
                                 MSG_DONTWAIT | MSG_NOSIGNAL) != (ssize_t)frame.len)
        return err_set(err, -E2BIG, "it did not take its arguments");
    template->news = loop_event(template->templates->events, template->channel_fd,
                                EV_READ | EV_PERSIST, on_news, template);
    loop_set_timer(template->news, START_MS);
    return 0;
}

static void start(struct templates *templates, const struct template_recipe *recipe,
                  preload_set set, unsigned failures)
{
    AUTO_BUF modules = buf_with_max(64 * KIB);
    AUTO_FREE char *listed = strlist_join(recipe->modules, ",");
    buf_add_text(&modules, listed);
    preload_names(set, &modules);
    struct template *template = mem_alloc(sizeof *template);
    *template = (struct template){
        .templates = templates,
        .zone = zone_hold(recipe->zone),
        .failures = failures,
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
    TAILQ_INSERT_HEAD(&templates->all, template, link);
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

static bool follows(const struct template *template, const struct template_recipe *recipe)
{
    return template->zone == recipe->zone && strcmp(template->kind, recipe->kind) == 0;
}

static bool is_due_again(const struct template *template)
{
    return template->state == TEMPLATE_FAILED &&
           clock_ms() - template->used_ms >= (uint64_t)RETRY_MS << template->failures;
}

/* What a zone has, as one who wants a certain set sees it. */
struct survey {
    struct template *best, *exact, *oldest;
    unsigned count;
    unsigned importing;
};

static struct survey survey_zone(const struct templates *templates,
                                 const struct template_recipe *recipe, preload_set set)
{
    struct survey found = {0};
    struct template *template;
    TAILQ_FOREACH (template, &templates->all, link) {
        if (template->zone != recipe->zone)
            continue;
        found.count++;
        found.importing += template->state == TEMPLATE_STARTING && template->set;
        if (!found.oldest || template->used_ms < found.oldest->used_ms)
            found.oldest = template;
        if (!follows(template, recipe))
            continue;
        if (template->set == set)
            found.exact = template;
        if (template->state == TEMPLATE_READY &&
            fitness(template->set, set) > (found.best ? fitness(found.best->set, set) : 0))
            found.best = template;
    }
    return found;
}

struct template *templates_choose(struct templates *templates, const struct template_recipe *recipe,
                                  preload_set set)
{
    struct survey found = survey_zone(templates, recipe, set);
    if (found.best)
        found.best->used_ms = clock_ms();
    /* Imports are heavy, and outside every run's limits: two at a time. */
    if ((found.exact && !is_due_again(found.exact)) || (set && found.importing >= 2))
        return found.best;
    unsigned failures = found.exact ? found.exact->failures : 0;
    if (found.exact)
        retire(found.exact);
    else if (found.count >= TEMPLATES_MAX && found.oldest != found.best)
        retire(found.oldest);
    start(templates, recipe, set, failures);
    return found.best;
}

struct template *templates_find(const struct templates *templates,
                                const struct template_recipe *recipe, preload_set set)
{
    struct template *exact = survey_zone(templates, recipe, set).exact;
    return exact && exact->state != TEMPLATE_FAILED ? exact : NULL;
}

enum template_state template_state(const struct template *template)
{
    return template->state;
}

preload_set template_set(const struct template *template)
{
    return template->set;
}

int template_fork_fd(const struct template *template)
{
    return template->fork_fd;
}

struct templates *templates_new(struct event_base *events, struct templates_hooks hooks)
{
    struct templates *templates = mem_alloc(sizeof *templates);
    *templates = (struct templates){events, hooks, TAILQ_HEAD_INITIALIZER(templates->all)};
    return templates;
}

void templates_free(struct templates *templates)
{
    templates_tidy(templates, 0);
    free(templates);
}

void templates_tidy(struct templates *templates, uint64_t idle_ms)
{
    uint64_t now = clock_ms();
    for (struct template *template = TAILQ_FIRST(&templates->all), *next; template;
         template = next) {
        next = TAILQ_NEXT(template, link);
        if (zone_is_retired(template->zone) || now - template->used_ms >= idle_ms)
            retire(template);
    }
}

unsigned templates_count_ready(const struct templates *templates)
{
    unsigned count = 0;
    const struct template *template;
    TAILQ_FOREACH (template, &templates->all, link)
        count += template->state == TEMPLATE_READY;
    return count;
}
