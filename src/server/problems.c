#include "server/problems.h"

#include "base/clock.h"
#include "base/err.h"
#include "service/metrics.h"

#include <inttypes.h>

#define METRIC "fumehood_http_problems_total"
#define LOG_EVERY_MS 10000

static const int statuses[] = {400, 401, 403, 404, 405, 408, 409, 413, 429, 431, 502, 503, 505};

struct problems {
    uint64_t counts[COUNT_OF(statuses)];
    uint64_t quiet_until_ms;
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

void problems_log_shortage(struct problems *problems, const char *cause)
{
    if (clock_ms() < problems->quiet_until_ms)
        return;
    problems->quiet_until_ms = clock_ms() + LOG_EVERY_MS;
    err_log("refusing requests for now: %s", cause);
}

void problems_write_metrics(const struct problems *problems, struct buf *text)
{
    metrics_write_heading(text, METRIC, "counter", "Requests that were refused.");
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        buf_printf(text, METRIC "{code=\"%d\"} %" PRIu64 "\n", statuses[i], problems->counts[i]);
}
