#include "service/demand.h"

#include "base/clock.h"

#include <sys/queue.h>

/* A look reads /proc, so they get rarer as a run gets older. */
#define FIRST_LOOK_US 5000
#define RAREST_LOOK_US 100000
#define LOOKS_AT_ONCE 16

struct demand_entry {
    TAILQ_ENTRY(demand_entry) link;
    const struct run *run;
    uint64_t added_us, looked_us;
    uint64_t cpu_us; /* at that look */
    bool wants;
};

struct demand {
    TAILQ_HEAD(, demand_entry) entries; /* the one looked at longest ago comes first */
};

struct demand *demand_new(void)
{
    struct demand *demand = mem_alloc(sizeof *demand);
    TAILQ_INIT(&demand->entries);
    return demand;
}

struct demand_entry *demand_add(struct demand *demand, const struct run *run)
{
    struct demand_entry *entry = mem_alloc(sizeof *entry);
    uint64_t now = clock_us();
    *entry = (struct demand_entry){.run = run, .added_us = now, .looked_us = now, .wants = true};
    TAILQ_INSERT_TAIL(&demand->entries, entry, link);
    return entry;
}

void demand_remove(struct demand *demand, struct demand_entry *entry)
{
    TAILQ_REMOVE(&demand->entries, entry, link);
    free(entry);
}

static bool is_due(const struct demand_entry *entry, uint64_t now)
{
    uint64_t unseen = now - entry->looked_us, age = now - entry->added_us;
    return unseen >= RAREST_LOOK_US || (unseen >= FIRST_LOOK_US && unseen >= age / 4);
}

/* A busy run may be caught in a brief wait, and on a crowded host it gets little time: so either
 * sign will do. */
static void look_at(struct demand_entry *entry, uint64_t now)
{
    uint64_t cpu_us = run_cpu_us(entry->run);
    entry->wants =
        cpu_us > entry->cpu_us + (now - entry->looked_us) / 4 || run_is_runnable(entry->run);
    entry->cpu_us = cpu_us;
    entry->looked_us = now;
}

void demand_look(struct demand *demand)
{
    uint64_t now = clock_us();
    unsigned looks = 0;
    for (struct demand_entry *entry = TAILQ_FIRST(&demand->entries), *next;
         entry && looks < LOOKS_AT_ONCE; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!is_due(entry, now))
            continue;
        look_at(entry, now);
        looks++;
        TAILQ_REMOVE(&demand->entries, entry, link);
        TAILQ_INSERT_TAIL(&demand->entries, entry, link);
    }
}

struct load demand_load(const struct demand *demand)
{
    unsigned runs = 0, starting = 0;
    uint64_t newest_us = 0;
    const struct demand_entry *entry;
    TAILQ_FOREACH (entry, &demand->entries, link) {
        runs += entry->wants;
        starting += entry->wants && !entry->cpu_us;
        if (entry->wants && entry->added_us > newest_us)
            newest_us = entry->added_us;
    }
    return (struct load){runs, (clock_us() - newest_us) / 1000, starting};
}
