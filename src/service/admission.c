#include "service/admission.h"

#include "base/clock.h"
#include "service/capacity.h"

/* A box's pipes, counters and folders, with a proxy, and what is open only while it is made. */
#define RUN_DESCRIPTORS 24
/* For the spares that replace those taken, and for connections and workers. */
#define SPARE_DESCRIPTORS 96
#define RUNS_PER_COUNT 32
#define COUNT_LIFE_MS 100

/* A brief run spends much of its life between processes, so it takes more of them to keep the
 * processors busy. */
#define BRIEF_US 100000
#define PATIENCE_MS 1000

struct share {
    struct share *next;
    struct admission *admission;
    struct demand *demand;
    unsigned running;
    bool was_brief; /* its last run */
};

struct admission {
    struct share *shares;
    unsigned processors;
    unsigned running;
    unsigned affordable; /* runs that the descriptors allow, by the last count */
    uint64_t counted_ms;
};

struct admission *admission_new(void)
{
    struct admission *admission = mem_alloc(sizeof *admission);
    admission->processors = capacity_processors();
    return admission;
}

void admission_free(struct admission *admission)
{
    while (admission->shares) {
        AUTO_FREE struct share *share = admission->shares;
        admission->shares = share->next;
        free(share->demand);
    }
    free(admission);
}

unsigned admission_processors(const struct admission *admission)
{
    return admission->processors;
}

/* Runs that have only just entered have yet to open theirs. */
static void count_descriptors(struct admission *admission)
{
    unsigned promised = SPARE_DESCRIPTORS;
    for (const struct share *share = admission->shares; share; share = share->next)
        promised += RUN_DESCRIPTORS * demand_load(share->demand).starting;
    unsigned left = capacity_descriptors(promised + RUNS_PER_COUNT * RUN_DESCRIPTORS);
    admission->affordable = left > promised ? (left - promised) / RUN_DESCRIPTORS : 0;
    admission->counted_ms = clock_ms();
}

void admission_look(struct admission *admission)
{
    if (!admission->running)
        return;
    for (const struct share *share = admission->shares; share; share = share->next)
        if (admission->running > admission->processors || !admission->affordable)
            demand_look(share->demand);
    if (!admission->affordable || clock_ms() - admission->counted_ms >= COUNT_LIFE_MS)
        count_descriptors(admission);
}

struct share *share_new(struct admission *admission)
{
    struct share *share = mem_alloc(sizeof *share);
    *share = (struct share){admission->shares, admission, demand_new()};
    return admission->shares = share;
}

enum verdict share_judge(const struct share *share)
{
    const struct admission *admission = share->admission;
    /* No end of a run of its own could be waited for, and another tenant's must not be. */
    if (!share->running)
        return ADMIT_ONE;
    if (!admission->affordable)
        return ADMIT_NONE;
    unsigned taken = 0, takers = 0;
    for (const struct share *each = admission->shares; each; each = each->next) {
        unsigned runs = demand_load(each->demand).runs;
        taken += runs;
        takers += runs > 0;
    }
    unsigned places = (share->was_brief ? 2 : 1) * admission->processors + 1;
    struct load own = demand_load(share->demand);
    if (taken < places || own.runs * takers < places)
        return ADMIT_ONE;
    /* Growing patience keeps a batch of long runs from being let in all together after all. */
    uint64_t extras = own.runs > places ? own.runs - places : 0;
    return own.youngest_ms >= PATIENCE_MS * (1 + extras) ? ADMIT_EXTRA : ADMIT_NONE;
}

struct demand_entry *share_enter(struct share *share, const struct run *run)
{
    struct admission *admission = share->admission;
    share->running++;
    admission->running++;
    admission->affordable -= admission->affordable > 0;
    return demand_add(share->demand, run);
}

void share_leave(struct share *share, struct demand_entry *entry, uint64_t took_us)
{
    share->running--;
    share->admission->running--;
    share->was_brief = took_us < BRIEF_US;
    demand_remove(share->demand, entry);
}
