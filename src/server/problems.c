#include "server/problems.h"

#include "base/clock.h"
#include "base/err.h"
#include "service/metrics.h"

#include <inttypes.h>

#define METRIC "fumehood_http_problems_total"
#define LOG_EVERY_MS 10000
/* So many are logged at once, and then one for each period. */
#define STRANGERS_BURST 5

static const int statuses[] = {400, 401, 403, 404, 405, 408, 409, 413, 429, 431, 502, 503, 505};

struct problems {
    uint64_t counts[COUNT_OF(statuses)];
    uint64_t quiet_until_ms;
    uint64_t strangers_paid_ms; /* each line moves it a period ahead */
    uint64_t strangers_unlogged;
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

void problems_log_stranger(struct problems *problems, const struct connection *connection,
                           const char *why)
{
    uint64_t now = clock_ms();
    uint64_t paid_ms = problems->strangers_paid_ms > now ? problems->strangers_paid_ms : now;
    if (paid_ms - now > (uint64_t)(STRANGERS_BURST - 1) * LOG_EVERY_MS) {
        problems->strangers_unlogged++;
        return;
    }
    problems->strangers_paid_ms = paid_ms + LOG_EVERY_MS;
    AUTO_FREE char *peer = http_describe_peer(connection);
    AUTO_FREE char *more = problems->strangers_unlogged
                               ? mem_printf(" (and %" PRIu64 " more since the last such line)",
                                            problems->strangers_unlogged)
                               : NULL;
    problems->strangers_unlogged = 0;
    err_log("refused a request from %s: %s%s", peer, why, more ? more : "");
}

void problems_write_metrics(const struct problems *problems, struct buf *text)
{
    metrics_write_heading(text, METRIC, "counter", "Requests that were refused.");
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        buf_printf(text, METRIC "{code=\"%d\"} %" PRIu64 "\n", statuses[i], problems->counts[i]);
}
