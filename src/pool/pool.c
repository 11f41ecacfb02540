#include "pool/pool.h"

#include "base/clock.h"
#include "egress/egress.h"
#include "explain/layers.h"
#include "planner/environment.h"
#include "planner/host_writes.h"
#include "planner/template_safety.h"
#include "planner/view.h"
#include "pool/box.h"
#include "pool/spares.h"

#include <string.h>

/* For each tenant, so that none can push out another's. */
#define POOLS_MAX 64
#define ZONES_MAX 16

struct pool *pool_hold(struct pool *pool)
{
    pool->references++;
    return pool;
}

void pool_release(struct pool *pool)
{
    if (!pool || --pool->references)
        return;
    zone_release(pool->zone);
    ledger_release(pool->ledger);
    interpreter_release(pool->interpreter);
    policy_release(pool->policy);
    layout_free(&pool->layout);
    json_decref(pool->isolation[0]);
    json_decref(pool->isolation[1]);
    strlist_free(&pool->changeable);
    strlist_free(&pool->early);
    strlist_free(&pool->late);
    free(pool->recipe.kind);
    free(pool->key);
    free(pool);
}

/* Gives up the engine's own hold on it. */
static void retire(struct pool *pool)
{
    TAILQ_REMOVE(&pool->engine->pools, pool, link);
    pool->retired = true;
    while (!TAILQ_EMPTY(&pool->shelves))
        shelf_free(TAILQ_FIRST(&pool->shelves));
    pool_release(pool);
}

static char *key_of(const struct pool_order *order, const struct strlist *passed)
{
    AUTO_FREE char *sources = strlist_join(&order->policy->sources, "\n");
    AUTO_FREE char *variables = strlist_join(passed, "\n");
    AUTO_FREE char *given_up = strlist_join(&order->policy->given_up, "\n");
    const char *proxy = order->policy->network.proxy;
    return mem_printf("%s%d%d\n%s\n%s\n%s\n%s\n%s\n%s", order->policy->hash, order->persistent,
                      order->tenant != NULL, order->tenant ? order->tenant : "",
                      order->program ? order->program : "", proxy ? proxy : "", sources, given_up,
                      variables);
}

static bool may_have_templates(struct pool *pool, const struct strlist *passed)
{
    if (!pool->engine->options.warm || !pool->interpreter || !pool->interpreter->can_be_template)
        return false;
    AUTO_STRLIST variables = {0};
    strlist_add_all(&variables, passed);
    environment_add_early(&variables, &pool->policy->env);
    AUTO_FREE char *foreign =
        template_safety_find_foreign(&pool->layout, pool->interpreter, &variables);
    if (foreign)
        engine_warn(pool->engine,
                    "runs are cold, and so slower: Python would load from %s ahead of them, and a "
                    "run may have written there; use an environment that does not name it",
                    foreign);
    return !foreign;
}

static void describe_templates(struct pool *pool)
{
    const struct plan *box = &pool->layout.box;
    AUTO_FREE char *variables = strlist_join(&pool->early, "\n");
    AUTO_FREE char *modules = strlist_join(&pool->policy->preload, ",");
    AUTO_BUF kind = buf_with_max(PLAN_MAX);
    buf_printf(&kind, "%s\n%s\n%s", pool->interpreter->executable, modules, variables);
    if (box->settings.level == LEVEL_LANDLOCK) {
        /* Its Landlock domain bounds theirs. The stamp tells a folder from a later one of its name.
         */
        AUTO_FREE char *writable = strlist_join(&pool->layout.writable, "\n");
        buf_printf(&kind, "\n%d %lx\n%s", box->settings.exec_workspace,
                   (unsigned long)pool->layout.box_watch.value, writable);
    }
    pool->recipe = (struct template_recipe){mem_strdup(buf_text(&kind)), box, &pool->early,
                                            pool->interpreter->executable, &pool->policy->preload};
}

static void set_variables(struct pool *pool, const struct strlist *passed)
{
    const struct zone *zone = pool->zone;
    environment_base(&pool->layout, pool->policy, pool->interpreter, zone->own_dir, &pool->early);
    if (pool->layout.box.settings.level == LEVEL_LANDLOCK && zone->can_map_code)
        strlist_push(&pool->early, mem_printf("LD_PRELOAD=%s/" VIEW_SHIM, zone->own_dir));
    environment_add(&pool->early, passed);
    environment_add_early(&pool->early, &pool->policy->env);
    environment_add(&pool->late, &pool->policy->env);
    egress_environment(pool->policy, &pool->late);
    strlist_add(&pool->layout.readable, zone->own_dir);
}

static void retire_zones_in(struct engine *engine, temp_dir_set places)
{
    for (struct pool *pool = TAILQ_FIRST(&engine->pools), *next; pool; pool = next) {
        next = TAILQ_NEXT(pool, link);
        if (pool->zone && (pool->zone->places & places))
            retire(pool);
    }
    for (struct zone *zone = TAILQ_FIRST(&engine->zones), *next; zone; zone = next) {
        next = TAILQ_NEXT(zone, link);
        if (!zone->retired && (zone->places & places))
            zone_retire(zone);
    }
}

/* Moves the engine's zones out of the places that a policy is about to grant, for good. */
static int vacate(struct engine *engine, temp_dir_set places, struct err *err)
{
    engine->exposed |= places;
    retire_zones_in(engine, places);
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &engine->sandboxes, link)
        if (!sandbox->freed && (sandbox->pool->zone->places & places))
            return err_set(err, -EBUSY,
                           "the policy grants the temporary folder, where other runs or sessions "
                           "have their private folders; wait for them to end, or set TMPDIR to a "
                           "folder that no policy grants");
    return 0;
}

static int lay_out(struct pool *pool, const struct pool_order *order, enum level level,
                   struct err *err)
{
    struct engine *engine = pool->engine;
    AUTO_STRLIST trusted = {0};
    if (pool->policy->work_dir || pool->policy->write.count)
        audit_paths(pool->ledger->audit, &trusted);
    struct layout_order wanted = {&engine->host,     level,           pool->policy,
                                  pool->interpreter, order->program,  &trusted,
                                  &pool->changeable, engine->exposed, order->persistent};
    layout_free(&pool->layout);
    zone_release(mem_take(&pool->zone));
    int rc = layout_make(&wanted, &pool->layout, err);
    if (rc == 0 && pool->layout.exposed)
        rc = vacate(engine, pool->layout.exposed, err);
    return rc < 0 ? rc : zone_get(engine, order->tenant, &pool->layout, &pool->zone, err);
}

/* The first box is the trial of the namespaces level, so a host that has it pays for no other. If
 * that fails, an empty box tells a host that refuses namespaces from a fault of this one's own. */
static int prove_namespaces(struct pool *pool, struct err *err)
{
    struct engine *engine = pool->engine;
    struct sandbox *first = NULL;
    int rc = sandbox_order(pool, NULL, &first, err);
    if (rc == 0 && (rc = sandbox_await(first, err)) == 0) {
        engine->namespaces_work = true;
        shelf_stock(shelf_of(pool, NULL), first);
        return 0;
    }
    sandbox_free(first);
    zone_retire(pool->zone);
    struct plan_settings settings = pool->layout.box.settings;
    int trial = host_try_namespaces(&settings, &engine->namespaces);
    /* A passing shortage must not lower the level for the rest of our life. */
    engine->namespaces_fail =
        trial < 0 && trial != -EMFILE && trial != -ENFILE && trial != -EAGAIN && trial != -ENOMEM;
    return err_wrap(err, rc == -EINVAL ? -EIO : rc, "can't build a sandbox");
}

static int choose_level(struct pool *pool, const struct pool_order *order, struct err *err)
{
    struct engine *engine = pool->engine;
    enum level wanted = pool->policy->isolation;
    if (wanted != LEVEL_LANDLOCK && !engine->namespaces_fail) {
        int rc = lay_out(pool, order, LEVEL_NAMESPACES, err);
        if (rc == 0 && !engine->namespaces_work)
            rc = prove_namespaces(pool, err);
        if (!engine->namespaces_fail)
            return rc;
    }
    if (wanted == LEVEL_NAMESPACES)
        return err_set(err, -ENOTSUP,
                       "the policy requires the namespaces level, which this host refuses (%s); "
                       "`fumehood doctor` says how to allow it, or set isolation to auto",
                       engine->namespaces.text);
    if (!engine->host.landlock_abi)
        return err_set(err, -ENOTSUP,
                       "the filesystem layer can't hold: the kernel has no Landlock%s%s; %s",
                       engine->namespaces_fail ? ", and namespaces are refused: " : "",
                       engine->namespaces.text, layers_remedy(LAYER_FILESYSTEM));
    if (!engine->host.can_broker)
        return err_set(err, -ENOTSUP,
                       "the landlock level can't hold: it needs the kernel's one seccomp listener, "
                       "and whatever started fumehood has it; use the namespaces level, or start "
                       "fumehood outside that program (on WSL2, set networkingMode=nat in "
                       ".wslconfig)");
    return lay_out(pool, order, LEVEL_LANDLOCK, err);
}

static int fill(struct pool *pool, const struct pool_order *order, const struct strlist *passed,
                struct err *err)
{
    struct engine *engine = pool->engine;
    host_writes_gather(pool->policy, &pool->changeable);
    int rc = interpreter_find(&engine->interpreters, pool->policy->python, &pool->changeable,
                              &pool->interpreter, &pool->no_interpreter);
    bool refused = rc == -EPERM;
    /* Other languages can do without, unless the policy names one. */
    if (rc < 0 && !refused && (pool->policy->python || (rc != -ENOENT && rc != -EINVAL)))
        return err_set(err, rc == -ENOENT ? -EINVAL : rc, "%s", pool->no_interpreter.text);
    if ((rc = ledger_get(engine, pool->policy, &pool->ledger, err)) < 0 ||
        (rc = choose_level(pool, order, err)) < 0)
        return rc;
    /* Only now, since a grant that is wrong in itself is the better thing to be told. */
    if (refused)
        return err_set(err, -EINVAL, "%s", pool->no_interpreter.text);
    set_variables(pool, passed);
    pool->has_templates = may_have_templates(pool, passed);
    if (pool->interpreter)
        describe_templates(pool);
    for (int warm = 0; warm < 2; warm++)
        pool->isolation[warm] = layers_describe(&engine->host, &pool->layout.box.settings,
                                                walls_planned(&pool->layout.box.settings),
                                                pool->layout.writable.count > 0, warm);
    return 0;
}

static void make_room(struct engine *engine, const char *tenant)
{
    unsigned pools = 0, zones = 0;
    for (struct pool *pool = TAILQ_FIRST(&engine->pools), *next; pool; pool = next) {
        next = TAILQ_NEXT(pool, link);
        if (engine_same_name(pool->zone->tenant, tenant) && ++pools >= POOLS_MAX)
            retire(pool);
    }
    struct zone *zone, *oldest = NULL;
    TAILQ_FOREACH (zone, &engine->zones, link) {
        if (zone->retired || !engine_same_name(zone->tenant, tenant))
            continue;
        zones++;
        oldest = !oldest || zone->used_ms < oldest->used_ms ? zone : oldest;
    }
    if (zones >= ZONES_MAX)
        zone_retire(oldest);
}

static int pool_new(struct engine *engine, const struct pool_order *order, const char *key,
                    const struct strlist *passed, struct pool **out, struct err *err)
{
    make_room(engine, order->tenant);
    struct pool *pool = mem_alloc(sizeof *pool);
    pool->engine = engine;
    pool->references = 1;
    pool->key = mem_strdup(key);
    pool->policy = policy_hold(order->policy);
    TAILQ_INIT(&pool->shelves);
    TAILQ_INSERT_HEAD(&engine->pools, pool, link);
    int rc = fill(pool, order, passed, err);
    if (rc < 0)
        retire(pool);
    else
        *out = pool;
    return rc;
}

static struct pool *find(struct engine *engine, const char *key)
{
    struct pool *pool;
    TAILQ_FOREACH (pool, &engine->pools, link)
        if (strcmp(pool->key, key) == 0)
            break;
    /* A spare holds the folders that were there when it was built. */
    if (!pool || (zone_is_current(pool->zone) && path_watch_holds(&pool->layout.box_watch)))
        return pool;
    retire(pool);
    return NULL;
}

int pool_get(struct engine *engine, const struct pool_order *order, struct pool **out,
             struct err *err)
{
    AUTO_STRLIST all = {0};
    AUTO_STRLIST passed = {0};
    environment_pass(order->policy, order->inherited, &all);
    environment_add_early(&passed, &all);
    AUTO_FREE char *key = key_of(order, &passed);
    struct pool *pool = find(engine, key);
    int rc = pool ? 0 : pool_new(engine, order, key, &passed, &pool, err);
    if (!pool)
        return rc;
    pool->used_ms = clock_ms();
    TAILQ_REMOVE(&engine->pools, pool, link);
    TAILQ_INSERT_HEAD(&engine->pools, pool, link);
    if (!order->unchecked && (rc = layers_check(pool->isolation[0], pool->policy, err)) < 0)
        return rc;
    *out = pool_hold(pool);
    return 0;
}

static bool can_be_warm(const struct pool *pool)
{
    return pool->has_templates && !pool->retired && !pool->zone->retired;
}

/* So that the template's first spare is built as soon as it is ready. */
static void expect_templates(struct pool *pool, preload_set set)
{
    struct template *template;
    TAILQ_FOREACH (template, &pool->zone->templates, link) {
        if (template->state == TEMPLATE_FAILED || template->set != set ||
            strcmp(template->kind, pool->recipe.kind) != 0)
            continue;
        struct shelf *shelf = shelf_of(pool, template);
        shelf->wanted += !shelf->wanted;
    }
}

void pool_warm_up(struct pool *pool)
{
    if (!can_be_warm(pool))
        return;
    template_choose(pool->zone, &pool->recipe, 0);
    expect_templates(pool, 0);
    pool_restock_soon(pool->engine);
}

int pool_take(struct pool *pool, bool python, struct bytes code, struct sandbox **out,
              struct err *err)
{
    if (pool->retired)
        return sandbox_order(pool, NULL, out, err);
    if (!python || !can_be_warm(pool))
        return shelf_take(shelf_of(pool, NULL), out, err);

    /* A limit on address space would count packages that the program may never import. */
    const struct policy *policy = pool->policy;
    bool scans = policy->preload_auto && policy->limits.address_space_bytes == UNLIMITED;
    preload_set set = scans ? preload_scan(code) : 0;
    struct template *template = template_choose(pool->zone, &pool->recipe, set);
    if (template && template->set == set)
        return shelf_take(shelf_of(pool, template), out, err);
    if (!template && set)
        template_choose(pool->zone, &pool->recipe, 0);
    expect_templates(pool, set);
    /* A stand-in until the right template is ready, so it earns its shelf no spare. */
    struct shelf *shelf = shelf_of(pool, template);
    unsigned wanted = shelf->wanted;
    int rc = shelf_take(shelf, out, err);
    shelf->wanted = wanted;
    return rc;
}

void pool_restock_soon(struct engine *engine)
{
    if (engine->options.warm && !engine->closing)
        engine_set_timer(engine->restock, 0);
}

void pool_restock_all(struct engine *engine)
{
    for (struct pool *pool = TAILQ_FIRST(&engine->pools), *next; pool; pool = next) {
        next = TAILQ_NEXT(pool, link);
        if (pool->zone->retired) {
            retire(pool);
            continue;
        }
        for (struct shelf *shelf = TAILQ_FIRST(&pool->shelves), *after; shelf; shelf = after) {
            after = TAILQ_NEXT(shelf, link);
            shelf_restock(shelf);
        }
    }
}

void pool_retire_idle(struct engine *engine, uint64_t idle_ms)
{
    for (struct pool *pool = TAILQ_FIRST(&engine->pools), *next; pool; pool = next) {
        next = TAILQ_NEXT(pool, link);
        struct shelf *shelf;
        TAILQ_FOREACH (shelf, &pool->shelves, link)
            shelf_shrink(shelf, idle_ms);
        if (clock_ms() - pool->used_ms >= idle_ms)
            retire(pool);
    }
}
