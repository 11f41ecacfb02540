#include "sandbox/limits/cgroup_stock.h"

#include "base/fd.h"

#include <fcntl.h>
#include <string.h>

#define VACANT_MAX 8
/* The kernel charges in batches, and frees some of its own objects late. */
#define RESIDUE_MAX MIB
/* With less, what one run spent of a period's quota could make the next one wait. */
#define MILLICPUS_MIN 1000

struct cgroup_set {
    struct cgroup_set *next;
    enum { SET_IN_USE, SET_VACANT, SET_UNWANTED } state;
    char *name;
    char *box; /* the last to have it */
    struct limits limits;
    int join[CGROUP_CONTROLLERS];
    int counters[COUNTERS];
};

static bool is_clean(const struct cgroup_set *set)
{
    return cgroup_count_is_zero(set->counters, COUNTER_TASKS) &&
           cgroup_count_is_zero(set->counters, COUNTER_OOM) &&
           cgroup_count_is_zero(set->counters, COUNTER_REFUSED);
}

/* What is still charged is known only now, when the last box's files have gone. */
static bool renew(const struct cgroup_stock *stock, const struct cgroup_set *set)
{
    return cgroup_reset_counts(&stock->home, set->name) == 0 &&
           cgroup_count(set->counters, COUNTER_PEAK) <= RESIDUE_MAX;
}

static struct cgroup_set *find_vacant(struct cgroup_stock *stock, const struct limits *limits)
{
    for (struct cgroup_set *set = stock->sets; set; set = set->next) {
        if (set->state != SET_VACANT || memcmp(&set->limits, limits, sizeof *limits) != 0)
            continue;
        if (renew(stock, set))
            return set;
        set->state = SET_UNWANTED;
    }
    return NULL;
}

static struct cgroup_set *add_set(struct cgroup_stock *stock, const char *name,
                                  const struct limits *limits)
{
    struct cgroup_set *set = mem_alloc(sizeof *set);
    *set = (struct cgroup_set){stock->sets, .name = mem_strdup(name), .limits = *limits};
    memset(set->join, -1, sizeof set->join);
    memset(set->counters, -1, sizeof set->counters);
    return stock->sets = set;
}

static int lend(const int *ours, int *theirs, size_t count, struct err *err)
{
    for (size_t i = 0; i < count; i++)
        if (ours[i] >= 0 && (theirs[i] = fcntl(ours[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return err_sys(err, "pass on a cgroup");
    return 0;
}

int cgroup_stock_take(struct cgroup_stock *stock, const char *box,
                      const struct plan_settings *settings, int join[CGROUP_CONTROLLERS],
                      int counters[COUNTERS], struct err *err)
{
    int rc = 0;
    struct cgroup_set *set = find_vacant(stock, &settings->limits);
    if (!set) {
        set = add_set(stock, box, &settings->limits);
        rc = cgroup_make(&stock->home, box, settings, set->join, set->counters, err);
    }
    free(set->box);
    set->box = mem_strdup(box);
    set->state = rc < 0 ? SET_UNWANTED : SET_IN_USE;
    if (rc == 0)
        rc = lend(set->join, join, CGROUP_CONTROLLERS, err);
    return rc < 0 ? rc : lend(set->counters, counters, COUNTERS, err);
}

void cgroup_stock_give_back(struct cgroup_stock *stock, const char *box)
{
    unsigned vacant = 0;
    for (struct cgroup_set *set = stock->sets; set; set = set->next) {
        if (set->state == SET_IN_USE && strcmp(set->box, box) == 0) {
            bool keep =
                stock->home.version == 1 && set->limits.millicpus >= MILLICPUS_MIN && is_clean(set);
            set->state = keep ? SET_VACANT : SET_UNWANTED;
        }
        /* The newest come first. */
        if (set->state == SET_VACANT && ++vacant > VACANT_MAX)
            set->state = SET_UNWANTED;
    }
}

bool cgroup_stock_tidy(struct cgroup_stock *stock)
{
    bool tidy = true;
    for (struct cgroup_set **place = &stock->sets, *set; (set = *place);) {
        bool unwanted = set->state == SET_UNWANTED;
        if (!unwanted || cgroup_remove(&stock->home, set->name) == -EBUSY) {
            tidy &= !unwanted;
            place = &set->next;
            continue;
        }
        *place = set->next;
        fd_close_each(set->join, CGROUP_CONTROLLERS);
        fd_close_each(set->counters, COUNTERS);
        free(set->name);
        free(set->box);
        free(set);
    }
    return tidy;
}
