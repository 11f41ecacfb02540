#include "pool/pool.h"

#include "explain/layers.h"
#include "io/loop.h"
#include "pool/variants.h"

struct pool {
    const struct pool_commons *commons;
    struct pool_setup *setup;
    unsigned holders;

    json_t *isolation[2]; /* cold, warm */
    int unmet;            /* a required layer can't hold, */
    struct err why_unmet; /* and this says which */

    struct buf greeting;
    struct box_spec spec;
    char *kind;
    struct template_recipe recipe;
    struct spares *spares;     /* NULL once it is retired */
    struct variants *variants; /* NULL until a call brings limits */
};

static struct layers layers_with(const struct pool *pool, wall_set walls)
{
    const struct layout *layout = &pool->setup->layout;
    return layers_of(pool->commons->host, &layout->box.settings, walls, layout_writes_host(layout));
}

struct pool *pool_new(const struct pool_commons *commons, struct pool_setup *setup,
                      struct box *first)
{
    struct pool *pool = mem_alloc(sizeof *pool);
    *pool = (struct pool){commons, setup, .greeting = buf_with_max(FRAME_STREAM_MAX)};
    struct layers planned = layers_with(pool, walls_planned(&setup->layout.box.settings));
    for (int warm = 0; warm <= setup->has_templates; warm++)
        pool->isolation[warm] = layers_describe(&planned, warm);
    pool->unmet = layers_check(&planned, setup->policy, &pool->why_unmet);
    if (setup->has_templates) {
        pool_setup_add_greeting(setup, &setup->policy->limits, &pool->greeting);
        pool->kind = pool_setup_template_kind(setup);
        pool->recipe = (struct template_recipe){setup->zone,
                                                pool->kind,
                                                &setup->layout.box,
                                                &setup->early,
                                                setup->interpreter->executable,
                                                &setup->policy->preload,
                                                setup->layout.host_folders.store};
    }
    struct bytes greeting = pool->greeting.overflowed ? bytes_of("") : buf_bytes(&pool->greeting);
    pool->spec = (struct box_spec){commons->boxes, setup->zone, &setup->layout,
                                   setup->policy,  greeting,    setup->tenant};
    pool->spares = spares_new(commons->stock, &pool->spec);
    if (host_folders_need_work(&setup->layout.host_folders))
        box_free(first);
    else if (first)
        spares_add(pool->spares, NULL, first);
    return pool;
}

static void free_if_unused(struct pool *pool)
{
    if (pool->holders || pool->spares)
        return;
    pool_setup_free(pool->setup);
    json_decref(pool->isolation[0]);
    json_decref(pool->isolation[1]);
    buf_free(&pool->greeting);
    free(pool->kind);
    free(pool);
}

void pool_retire(struct pool *pool)
{
    spares_free(mem_take(&pool->spares));
    variants_free(mem_take(&pool->variants));
    free_if_unused(pool);
}

bool pool_is_current(const struct pool *pool)
{
    /* A spare holds the folders that were there when it was built. */
    return zone_is_current(pool->setup->zone) && path_watch_holds(&pool->setup->layout.box_watch);
}

struct pool *pool_hold(struct pool *pool)
{
    pool->holders++;
    zone_count_user(pool->setup->zone, 1);
    return pool;
}

void pool_release(struct pool *pool)
{
    if (!pool)
        return;
    pool->holders--;
    zone_count_user(pool->setup->zone, -1);
    free_if_unused(pool);
}

const struct pool_setup *pool_setup(const struct pool *pool)
{
    return pool->setup;
}

int pool_check_layers(const struct pool *pool, struct err *err)
{
    if (pool->unmet < 0)
        *err = pool->why_unmet;
    return pool->unmet;
}

json_t *pool_isolation(const struct pool *pool, const struct box *box)
{
    const struct box_state *state = box ? box_state(box) : NULL;
    if (!state || state->walls == walls_planned(&pool->setup->layout.box.settings))
        return json_incref(pool->isolation[state && state->warm]);
    struct layers confirmed = layers_with(pool, state->walls);
    return layers_describe(&confirmed, state->warm);
}

static bool can_be_warm(const struct pool *pool)
{
    return pool->setup->has_templates && pool->spares && !zone_is_retired(pool->setup->zone);
}

/* So that the template's first spare is built as soon as it is ready. */
static void expect_template(struct pool *pool, preload_set set)
{
    struct template *template = templates_find(pool->commons->templates, &pool->recipe, set);
    if (template)
        spares_expect(pool->spares, template);
}

void pool_warm_up(struct pool *pool)
{
    if (!can_be_warm(pool))
        return;
    templates_choose(pool->commons->templates, &pool->recipe, 0);
    expect_template(pool, 0);
    pool_restock_soon(pool);
}

static int take_from(struct pool *pool, const struct limits *limits, struct template *template,
                     bool stands_in, struct box **out, struct err *err)
{
    if (variants_are_alike(limits, &pool->setup->policy->limits))
        return spares_take(pool->spares, template, stands_in, out, err);
    if (!pool->variants)
        pool->variants = variants_new(pool->commons->stock, pool->setup, &pool->spec);
    return variants_take(pool->variants, limits, template, stands_in, out, err);
}

int pool_take(struct pool *pool, const struct limits *limits, bool python, struct bytes code,
              struct box **out, struct err *err)
{
    const struct policy *policy = pool->setup->policy;
    limits = limits ? limits : &policy->limits;
    if (!pool->spares) {
        struct box_spec spec = pool->spec;
        spec.limits = limits;
        return box_order(&spec, NULL, out, err);
    }
    if (!python || !can_be_warm(pool))
        return take_from(pool, limits, NULL, false, out, err);

    /* A limit on address space would count packages that the program may never import. */
    bool scans = policy->preload_auto && limits->address_space_bytes == UNLIMITED;
    preload_set set = scans ? preload_scan(code) : 0;
    struct template *template = templates_choose(pool->commons->templates, &pool->recipe, set);
    bool stands_in = !template || template_set(template) != set;
    if (!template && set)
        templates_choose(pool->commons->templates, &pool->recipe, 0);
    if (stands_in && variants_are_alike(limits, &policy->limits))
        expect_template(pool, set);
    return take_from(pool, limits, template, stands_in, out, err);
}

int pool_take_trial(struct pool *pool, bool python, struct box **out, struct err *err)
{
    if (!host_folders_need_work(&pool->setup->layout.host_folders))
        return pool_take(pool, NULL, python, bytes_of(""), out, err);
    struct box_spec spec = pool->spec;
    spec.is_trial = true;
    bool warm = python && can_be_warm(pool);
    return box_order(&spec,
                     warm ? templates_choose(pool->commons->templates, &pool->recipe, 0) : NULL,
                     out, err);
}

void pool_restock_soon(const struct pool *pool)
{
    if (pool->commons->restock)
        loop_set_timer(pool->commons->restock, 0);
}

void pool_restock_later(const struct pool *pool)
{
    enum { LATER_MS = 40 };
    struct event *restock = pool->commons->restock;
    if (restock && !evtimer_pending(restock, NULL))
        loop_set_timer(restock, LATER_MS);
}
