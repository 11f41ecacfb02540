#include "pool/spares.h"

#include "base/clock.h"

#include <string.h>
#include <sys/queue.h>

/* In all pools together, as a multiple of what one shelf may hold. */
#define SHELVES_WORTH 8
/* A spare is two processes, so they take a quarter of the host's limit. */
#define TASKS_FOR_EACH 8

struct shelf {
    LIST_ENTRY(shelf) in_stock;
    LIST_ENTRY(shelf) in_spares;
    struct spares *spares;
    struct template *template; /* held */
    struct box **boxes;        /* the oldest first */
    unsigned count;
    unsigned wanted; /* grows while runs find none ready, and falls back when they stop */
    uint64_t used_ms;
};

struct stock {
    unsigned per_shelf;
    unsigned max;
    unsigned count;
    LIST_HEAD(, shelf) shelves;
};

struct spares {
    struct stock *stock;
    const struct box_spec *spec;
    LIST_HEAD(, shelf) shelves;
};

static struct shelf *shelf_of(struct spares *spares, struct template *template)
{
    struct shelf *shelf;
    LIST_FOREACH(shelf, &spares->shelves, in_spares)
    if (shelf->template == template)
        return shelf;
    shelf = mem_alloc(sizeof *shelf);
    *shelf = (struct shelf){
        .spares = spares, .template = template_hold(template), .used_ms = clock_ms()};
    LIST_INSERT_HEAD(&spares->shelves, shelf, in_spares);
    LIST_INSERT_HEAD(&spares->stock->shelves, shelf, in_stock);
    return shelf;
}

static struct box *take_at(struct shelf *shelf, unsigned at)
{
    struct box *box = shelf->boxes[at];
    shelf->count--;
    shelf->spares->stock->count--;
    memmove(&shelf->boxes[at], &shelf->boxes[at + 1], (shelf->count - at) * sizeof(struct box *));
    box_attach(box, NULL, NULL);
    return box;
}

/* It is not replaced until the next run, so a host that can't build spares is not asked in a loop.
 */
static void lose_at(struct shelf *shelf, unsigned at)
{
    box_free(take_at(shelf, at));
    shelf->wanted = shelf->count;
}

static void on_spare_ended(void *context, struct box *box)
{
    struct shelf *shelf = context;
    unsigned at = 0;
    while (shelf->boxes[at] != box)
        at++;
    lose_at(shelf, at);
}

static void put_on(struct shelf *shelf, struct box *box)
{
    static const struct box_hooks hooks = {.ended = on_spare_ended};
    shelf->boxes = mem_resize(shelf->boxes, shelf->count + 1, sizeof(struct box *));
    shelf->boxes[shelf->count++] = box;
    shelf->spares->stock->count++;
    box_attach(box, &hooks, shelf);
}

static void shelf_free(struct shelf *shelf)
{
    while (shelf->count)
        box_free(take_at(shelf, 0));
    LIST_REMOVE(shelf, in_stock);
    LIST_REMOVE(shelf, in_spares);
    template_release(shelf->template);
    free(shelf->boxes);
    free(shelf);
}

/* The room comes from the shelf that has waited longest. */
static bool make_room(const struct stock *stock, struct shelf *needy)
{
    if (stock->count < stock->max)
        return true;
    struct shelf *oldest = needy, *shelf;
    LIST_FOREACH(shelf, &stock->shelves, in_stock)
    if (shelf->count && shelf->used_ms < oldest->used_ms)
        oldest = shelf;
    if (oldest != needy)
        lose_at(oldest, 0);
    return oldest != needy;
}

static void refill(struct shelf *shelf)
{
    enum template_state state = shelf->template ? template_state(shelf->template) : TEMPLATE_READY;
    if (state == TEMPLATE_RETIRED) {
        shelf_free(shelf);
        return;
    }
    /* It would show the host's folders as they were, not as its run finds them. */
    if (host_folders_need_work(&shelf->spares->spec->layout->host_folders))
        shelf->wanted = 0;
    while (shelf->count > shelf->wanted)
        box_free(take_at(shelf, 0));
    for (struct box *box; state == TEMPLATE_READY && shelf->count < shelf->wanted;) {
        if (make_room(shelf->spares->stock, shelf) &&
            box_order(shelf->spares->spec, shelf->template, &box, NULL) == 0)
            put_on(shelf, box);
        else
            shelf->wanted = shelf->count;
    }
}

struct stock *stock_new(unsigned per_shelf, unsigned max_tasks)
{
    struct stock *stock = mem_alloc(sizeof *stock);
    stock->per_shelf = per_shelf;
    stock->max = per_shelf * SHELVES_WORTH;
    if (max_tasks && max_tasks / TASKS_FOR_EACH < stock->max)
        stock->max = max_tasks / TASKS_FOR_EACH;
    return stock;
}

void stock_free(struct stock *stock)
{
    free(stock);
}

unsigned stock_count(const struct stock *stock)
{
    return stock->count;
}

void stock_refill(struct stock *stock)
{
    for (struct shelf *shelf = LIST_FIRST(&stock->shelves), *next; shelf; shelf = next) {
        next = LIST_NEXT(shelf, in_stock);
        refill(shelf);
    }
}

void stock_shrink(struct stock *stock, uint64_t quiet_ms, uint64_t idle_ms)
{
    struct shelf *shelf;
    LIST_FOREACH(shelf, &stock->shelves, in_stock)
    {
        uint64_t unused_ms = clock_ms() - shelf->used_ms;
        if (unused_ms >= idle_ms)
            shelf->wanted = 0;
        else if (unused_ms >= quiet_ms && shelf->wanted > 1)
            shelf->wanted = 1;
    }
}

struct spares *spares_new(struct stock *stock, const struct box_spec *spec)
{
    struct spares *spares = mem_alloc(sizeof *spares);
    *spares = (struct spares){stock, spec};
    return spares;
}

void spares_free(struct spares *spares)
{
    for (struct shelf *shelf = spares ? LIST_FIRST(&spares->shelves) : NULL, *next; shelf;
         shelf = next) {
        next = LIST_NEXT(shelf, in_spares);
        shelf_free(shelf);
    }
    free(spares);
}

void spares_add(struct spares *spares, struct template *template, struct box *box)
{
    put_on(shelf_of(spares, template), box);
}

int spares_take(struct spares *spares, struct template *template, bool stands_in, struct box **out,
                struct err *err)
{
    struct shelf *shelf = shelf_of(spares, template);
    const struct box_state *first = shelf->count ? box_state(shelf->boxes[0]) : NULL;
    bool missed = !first || !first->ready || (template && !first->settled);
    if (missed && !stands_in && shelf->wanted < spares->stock->per_shelf)
        shelf->wanted++;
    shelf->used_ms = clock_ms();
    if (!first)
        return box_order(spares->spec, template, out, err);
    *out = take_at(shelf, 0);
    return 0;
}

void spares_expect(struct spares *spares, struct template *template)
{
    struct shelf *shelf = shelf_of(spares, template);
    shelf->wanted += !shelf->wanted;
}
