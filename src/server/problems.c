#include "server/problems.h"

#include "service/metrics.h"

#include <inttypes.h>

#define METRIC "fumehood_http_problems_total"

static const int statuses[] = {400, 401, 403, 404, 405, 408, 409, 413, 429, 431, 502, 503, 505};

struct problems {
    uint64_t counts[COUNT_OF(statuses)];
};

struct problems *problems_new(void)
{
    return mem_alloc(sizeof(struct problems));
}

void problems_count(struct problems *problems, int status)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        problems->counts[i] += statuses[i] == status;
}

void problems_write_metrics(const struct problems *problems, struct buf *text)
{
    metrics_write_heading(text, METRIC, "counter", "Requests that were refused.");
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        buf_printf(text, METRIC "{code=\"%d\"} %" PRIu64 "\n", statuses[i], problems->counts[i]);
}
