#include "pool/maker.h"

#include "explain/layers.h"
#include "planner/environment.h"
#include "planner/home.h"
#include "planner/host_writes.h"
#include "planner/template_safety.h"

#include <errno.h>

/* Other policies, or the host, may outdate a plan while it is being made. */
#define PLANS_MAX 8

struct maker {
    struct maker_options options;
    struct interpreters interpreters;
    enum { NAMESPACES_UNTRIED, NAMESPACES_WORK, NAMESPACES_FAIL } namespaces;
    struct err refusal;
};

/* One setup in the making. Its stages follow, from the last to the first. */
struct making {
    struct maker *maker;
    struct maker_reply reply;
    struct pool_setup *setup;
    struct strlist passed;
    char *program;
    struct layout_order wanted;
    unsigned plans;

    struct strlist changeable;
    struct strlist trusted;
    struct audit *opened;
    bool interpreter_refused;
    char *foreign; /* a path that keeps it from having templates */
    struct box *first;
    int trial;
    struct err trial_err;

    int rc;
    struct err err;
};

static void choose_level(struct making *making);

static void offload(struct making *making, void (*work)(void *), void (*then)(void *))
{
    workers_add(making->maker->options.workers, (struct chore){work, then, making});
}

static void answer(struct making *making)
{
    if (making->rc < 0) {
        box_free(mem_take(&making->first));
        pool_setup_free(mem_take(&making->setup));
    }
    making->reply.made(making->reply.context, making->setup, making->first, &making->err);
    strlist_free(&making->passed);
    strlist_free(&making->changeable);
    strlist_free(&making->trusted);
    free(making->program);
    free(making->foreign);
    free(making);
}

static void finish(struct making *making)
{
    const struct maker_options *options = &making->maker->options;
    struct pool_setup *setup = making->setup;
    if (zone_is_retired(setup->zone)) {
        choose_level(making);
        return;
    }
    /* Only now, since a grant that is wrong in itself is the better thing to be told. */
    if (making->interpreter_refused)
        making->rc = err_refuse(&making->err, ERR_INVALID, "%s", setup->no_interpreter.text);
    if (making->foreign) {
        AUTO_FREE char *text = mem_printf(
            "runs are cold, and so slower: Python would load from %s ahead of them, and a run may "
            "have written there; use an environment that does not name it",
            making->foreign);
        options->warn(options->context, text);
    }
    pool_setup_add_variables(setup, &making->passed);
    answer(making);
}

static void try_empty_box(void *context)
{
    struct making *making = context;
    making->trial = host_try_namespaces(&making->setup->layout.box.settings, &making->trial_err);
}

static void after_empty_box(void *context)
{
    struct making *making = context;
    struct maker *maker = making->maker;
    /* A passing shortage must not lower the level for the rest of our life. */
    if (making->trial == 0 || making->trial_err.kind == ERR_SHORTAGE ||
        maker->namespaces == NAMESPACES_WORK) {
        making->rc = err_wrap(&making->err, -EIO, "can't build a sandbox");
        answer(making);
        return;
    }
    maker->namespaces = NAMESPACES_FAIL;
    maker->refusal = making->trial_err;
    choose_level(making);
}

/* An empty box tells a host that refuses namespaces from a fault of this policy's own. */
static void doubt_namespaces(struct making *making)
{
    zone_retire(making->setup->zone);
    offload(making, try_empty_box, after_empty_box);
}

static void on_overlay_ready(void *context, struct box *box)
{
    box_free(box);
    finish(context);
}

/* The kernel, both file systems and the folder's owner all have a say, so only trying tells. */
static void on_overlay_ended(void *context, struct box *box)
{
    struct making *making = context;
    making->err = box_state(box)->why;
    box_free(box);
    if (making->err.kind != ERR_INTERNAL) {
        making->rc = -EIO;
        answer(making);
        return;
    }
    making->wanted.no_overlay = true;
    choose_level(making);
}

static void prove_overlay(struct making *making)
{
    static const struct box_hooks hooks = {.ready = on_overlay_ready, .ended = on_overlay_ended};
    struct pool_setup *setup = making->setup;
    struct box_spec spec = {making->maker->options.boxes, setup->zone, &setup->layout,
                            setup->policy, .tenant = setup->tenant};
    struct box *box;
    if (setup->layout.host_folders.review != REVIEW_OVERLAY)
        finish(making);
    else if ((making->rc = box_order(&spec, NULL, &box, &making->err)) < 0)
        answer(making);
    else
        box_attach(box, &hooks, making);
}

static void on_first_ready(void *context, struct box *box)
{
    struct making *making = context;
    making->maker->namespaces = NAMESPACES_WORK;
    box_attach(box, NULL, NULL);
    prove_overlay(making);
}

static void on_first_ended(void *context, struct box *box)
{
    struct making *making = context;
    making->err = box_state(box)->why;
    box_free(mem_take(&making->first));
    doubt_namespaces(making);
}

/* The first box is the trial of the namespaces level, so a host that has it pays for no other. */
static void prove_namespaces(struct making *making)
{
    static const struct box_hooks hooks = {.ready = on_first_ready, .ended = on_first_ended};
    struct pool_setup *setup = making->setup;
    struct box_spec spec = {making->maker->options.boxes, setup->zone, &setup->layout,
                            setup->policy,
                            .is_trial = host_folders_need_work(&setup->layout.host_folders)};
    if (box_order(&spec, NULL, &making->first, &making->err) == 0)
        box_attach(making->first, &hooks, making);
    else
        doubt_namespaces(making);
}

static void check_templates(struct making *making)
{
    struct pool_setup *setup = making->setup;
    free(mem_take(&making->foreign));
    if (!making->maker->options.warm || !setup->interpreter || !setup->interpreter->can_be_template)
        return;
    AUTO_STRLIST variables = {0};
    strlist_add_all(&variables, &making->passed);
    environment_add_early(&variables, &setup->policy->env);
    making->foreign = template_safety_find_foreign(&setup->layout, setup->interpreter, &variables);
    setup->has_templates = !making->foreign;
}

static void lay_out(void *context)
{
    struct making *making = context;
    layout_free(&making->setup->layout);
    making->rc = layout_make(&making->wanted, &making->setup->layout, &making->err);
    if (making->rc == 0)
        check_templates(making);
}

static void after_layout(void *context)
{
    struct making *making = context;
    struct maker *maker = making->maker;
    struct zones *zones = maker->options.zones;
    struct pool_setup *setup = making->setup;
    bool tries_namespaces = making->wanted.level == LEVEL_NAMESPACES;
    if (making->wanted.exposed != zones_exposed(zones) ||
        (tries_namespaces && maker->namespaces == NAMESPACES_FAIL)) {
        choose_level(making);
        return;
    }
    if (making->rc == 0)
        making->rc = zones_vacate(zones, setup->layout.exposed, &making->err);
    if (making->rc == 0)
        making->rc = zone_get(zones, setup->tenant, &setup->layout, &setup->zone, &making->err);
    if (making->rc < 0)
        answer(making);
    else if (tries_namespaces && maker->namespaces == NAMESPACES_UNTRIED)
        prove_namespaces(making);
    else
        prove_overlay(making);
}

static int check_fallback(const struct maker *maker, enum level wanted, struct err *err)
{
    const struct host *host = maker->options.host;
    if (wanted == LEVEL_NAMESPACES)
        return err_set(err, -ENOTSUP,
                       "the policy requires the namespaces level, which this host refuses (%s); "
                       "`fumehood doctor` says how to allow it, or set isolation to auto",
                       maker->refusal.text);
    if (!host->landlock_abi)
        return err_set(err, -ENOTSUP,
                       "the filesystem layer can't hold: the kernel has no Landlock%s%s; %s",
                       maker->namespaces == NAMESPACES_FAIL ? ", and namespaces are refused: " : "",
                       maker->refusal.text, layers_remedy(LAYER_FILESYSTEM));
    if (!host->can_broker)
        return err_set(err, -ENOTSUP,
                       "the landlock level can't hold: it needs the kernel's one seccomp listener, "
                       "and whatever started fumehood has it; use the namespaces level, or start "
                       "fumehood outside that program (on WSL2, set networkingMode=nat in "
                       ".wslconfig)");
    return 0;
}

static void choose_level(struct making *making)
{
    const struct maker *maker = making->maker;
    enum level wanted = making->setup->policy->isolation;
    bool falls_back = wanted == LEVEL_LANDLOCK || maker->namespaces == NAMESPACES_FAIL;
    box_free(mem_take(&making->first));
    zone_release(mem_take(&making->setup->zone));
    making->wanted.level = falls_back ? LEVEL_LANDLOCK : LEVEL_NAMESPACES;
    making->wanted.exposed = zones_exposed(maker->options.zones);
    making->rc = falls_back ? check_fallback(maker, wanted, &making->err) : 0;
    if (making->rc == 0 && ++making->plans > PLANS_MAX)
        making->rc = err_set(&making->err, -EAGAIN, "the policy's folders keep changing");
    if (making->rc < 0)
        answer(making);
    else
        offload(making, lay_out, after_layout);
}

static int find_interpreter(struct making *making)
{
    struct pool_setup *setup = making->setup;
    const char *python = setup->policy->python;
    int rc = interpreter_find(&making->maker->interpreters, python, &making->changeable,
                              &setup->interpreter, &setup->no_interpreter);
    making->interpreter_refused = rc == -EPERM;
    bool is_unusable = rc == -ENOENT || rc == -EINVAL;
    /* Other languages can do without, unless the policy names one. */
    if (rc == 0 || making->interpreter_refused || (is_unusable && !python))
        return 0;
    making->err = setup->no_interpreter;
    if (is_unusable)
        making->err.kind = ERR_INVALID;
    return rc;
}

static void inquire(void *context)
{
    struct making *making = context;
    struct pool_setup *setup = making->setup;
    host_writes_gather(setup->policy, &making->changeable);
    making->rc = home_make(setup->policy->home, &making->changeable, &making->err);
    if (making->rc == 0)
        making->rc = find_interpreter(making);
    if (making->rc == 0 && !setup->audit)
        making->rc = open_logs_open(setup->logs, setup->policy, &making->opened, &making->err);
    if (making->rc == 0 && making->changeable.count)
        audit_paths(setup->audit ? setup->audit : making->opened, &making->trusted);
}

static void after_inquiry(void *context)
{
    struct making *making = context;
    struct pool_setup *setup = making->setup;
    if (making->rc < 0) {
        answer(making);
        return;
    }
    if (making->opened)
        setup->audit = open_logs_add(setup->logs, setup->policy, making->opened);
    making->wanted.interpreter = setup->interpreter;
    choose_level(making);
}

void maker_start(struct maker *maker, const struct maker_order *order, struct maker_reply reply)
{
    struct pool_setup *setup = mem_alloc(sizeof *setup);
    setup->tenant = mem_strdup(order->tenant);
    setup->policy = policy_hold(order->policy);
    setup->logs = maker->options.logs;
    setup->audit = open_logs_find(setup->logs, order->policy);

    struct making *making = mem_alloc(sizeof *making);
    *making = (struct making){maker, reply, setup, .program = mem_strdup(order->program)};
    strlist_add_all(&making->passed, order->passed);
    making->wanted = (struct layout_order){
        .host = maker->options.host,
        .policy = setup->policy,
        .program = making->program,
        .trusted = &making->trusted,
        .changeable = &making->changeable,
        .persistent = order->persistent,
    };
    offload(making, inquire, after_inquiry);
}

struct maker *maker_new(const struct maker_options *options)
{
    struct maker *maker = mem_alloc(sizeof *maker);
    maker->options = *options;
    return maker;
}

void maker_free(struct maker *maker)
{
    interpreters_forget(&maker->interpreters);
    free(maker);
}

bool maker_has_proved_namespaces(const struct maker *maker)
{
    return maker->namespaces == NAMESPACES_WORK;
}

const char *maker_namespaces_refusal(const struct maker *maker)
{
    return maker->namespaces == NAMESPACES_FAIL ? maker->refusal.text : NULL;
}
