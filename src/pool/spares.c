#include "pool/spares.h"

#include "base/clock.h"
#include "pool/box.h"

/* In all pools together, as a multiple of what one shelf may hold. */
#define SHELVES_WORTH 8

struct shelf *shelf_of(struct pool *pool, struct template *template)
{
    struct shelf *shelf;
    TAILQ_FOREACH (shelf, &pool->shelves, link)
        if (shelf->template == template)
            return shelf;
    shelf = mem_alloc(sizeof *shelf);
    *shelf =
        (struct shelf){.pool = pool, .template = template_hold(template), .used_ms = clock_ms()};
    TAILQ_INIT(&shelf->spares);
    TAILQ_INSERT_HEAD(&pool->shelves, shelf, link);
    return shelf;
}

static struct sandbox *remove_spare(struct shelf *shelf, struct sandbox *spare)
{
    TAILQ_REMOVE(&shelf->spares, spare, shelf_link);
    shelf->count--;
    shelf->pool->engine->spares--;
    sandbox_attach(spare, NULL, NULL);
    return spare;
}

/* It is not replaced until the next run, so a host that can't build spares is not asked in a loop.
 */
static void on_spare_ended(struct sandbox *spare, void *context)
{
    struct shelf *shelf = context;
    shelf->wanted = shelf->count - 1;
    sandbox_free(remove_spare(shelf, spare));
}

void shelf_stock(struct shelf *shelf, struct sandbox *spare)
{
    static const struct sandbox_hooks hooks = {.ended = on_spare_ended};
    TAILQ_INSERT_TAIL(&shelf->spares, spare, shelf_link);
    shelf->count++;
    shelf->pool->engine->spares++;
    sandbox_attach(spare, &hooks, shelf);
}

int shelf_take(struct shelf *shelf, struct sandbox **out, struct err *err)
{
    const struct engine_options *options = &shelf->pool->engine->options;
    struct sandbox *spare = TAILQ_FIRST(&shelf->spares);
    bool missed = !spare || !spare->ready || (shelf->template && !spare->settled);
    if (options->warm && missed && shelf->wanted < options->max_spares)
        shelf->wanted++;
    shelf->used_ms = clock_ms();
    if (!spare)
        return sandbox_order(shelf->pool, shelf->template, out, err);
    *out = remove_spare(shelf, spare);
    return 0;
}

void shelf_free(struct shelf *shelf)
{
    while (shelf->count)
        sandbox_free(remove_spare(shelf, TAILQ_FIRST(&shelf->spares)));
    TAILQ_REMOVE(&shelf->pool->shelves, shelf, link);
    template_release(shelf->template);
    free(shelf);
}

/* Pools are in order of use, so the room comes from the one that has waited longest. */
static bool make_room(struct shelf *needy)
{
    struct engine *engine = needy->pool->engine;
    if (engine->spares < engine->options.max_spares * SHELVES_WORTH)
        return true;
    struct shelf *oldest = needy, *shelf;
    struct pool *pool;
    TAILQ_FOREACH (pool, &engine->pools, link)
        TAILQ_FOREACH (shelf, &pool->shelves, link)
            if (shelf->count && shelf->used_ms < oldest->used_ms)
                oldest = shelf;
    if (oldest == needy)
        return false;
    on_spare_ended(TAILQ_FIRST(&oldest->spares), oldest);
    return true;
}

void shelf_restock(struct shelf *shelf)
{
    if (shelf->template && shelf->template->state == TEMPLATE_RETIRED) {
        shelf_free(shelf);
        return;
    }
    while (shelf->count > shelf->wanted)
        sandbox_free(remove_spare(shelf, TAILQ_FIRST(&shelf->spares)));
    if (shelf->template && shelf->template->state != TEMPLATE_READY)
        return;
    for (struct sandbox *spare; shelf->count < shelf->wanted; shelf_stock(shelf, spare)) {
        if (!make_room(shelf) || sandbox_order(shelf->pool, shelf->template, &spare, NULL) < 0) {
            shelf->wanted = shelf->count;
            return;
        }
    }
}

void shelf_shrink(struct shelf *shelf, uint64_t idle_ms)
{
    uint64_t idle = clock_ms() - shelf->used_ms;
    if (idle >= idle_ms)
        shelf->wanted = 0;
    else if (idle >= idle_ms / IDLE_STEPS && shelf->wanted > 1)
        shelf->wanted = 1;
}
