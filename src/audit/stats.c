#include "audit/stats.h"

#include <math.h>

#define BINS_PER_DOUBLING 16
#define SHORTEST_MS 0.01

void stats_count(struct stats *stats, const struct entry *entry)
{
    stats->runs++;
    stats->failed += entry_failed(entry);
    stats->by_status[entry->status]++;
    double ms = entry_number(entry->duration_ms);
    if (ms < 0 || entry->status == STATUS_REJECTED)
        return;
    double bin = ms > SHORTEST_MS ? log2(ms / SHORTEST_MS) * BINS_PER_DOUBLING : 0;
    stats->bins[bin < STATS_BINS ? (size_t)bin : STATS_BINS - 1]++;
    stats->timed++;
}

void stats_merge(struct stats *into, const struct stats *other, int sign)
{
    if (!other->runs)
        return;
    into->runs += (uint64_t)sign * other->runs;
    into->failed += (uint64_t)sign * other->failed;
    into->timed += (uint64_t)sign * other->timed;
    for (size_t i = 0; i < STATUS_COUNT; i++)
        into->by_status[i] += (uint64_t)sign * other->by_status[i];
    for (size_t i = 0; i < STATS_BINS; i++)
        into->bins[i] += (uint32_t)sign * other->bins[i];
}

double stats_quantile(const struct stats *stats, double fraction)
{
    uint64_t seen = 0, rank = (uint64_t)ceil(fraction * (double)stats->timed);
    for (size_t i = 0; stats->timed && i < STATS_BINS; i++)
        if ((seen += stats->bins[i]) >= rank)
            return SHORTEST_MS * exp2(((double)i + 0.5) / BINS_PER_DOUBLING);
    return -1;
}
