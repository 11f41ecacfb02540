#include "audit/chart.h"

#include "audit/stamp.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { WIDTH = 1000, HEIGHT = 230, LEFT = 64, RIGHT = 30, TOP = 12, BOTTOM = 28 };
enum { PLOT_WIDTH = WIDTH - LEFT - RIGHT, PLOT_HEIGHT = HEIGHT - TOP - BOTTOM };
enum { TIME_LABELS = 7, MIN_COLUMNS = 12 };

#define DAY_MS 86400000

const char *chart_count(char out[CHART_NUMBER_SIZE], uint64_t count)
{
    char digits[24], *at = out;
    int len = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0; i < len; i++) {
        if (i && (len - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    *at = '\0';
    return out;
}

const char *chart_time(char out[CHART_NUMBER_SIZE], double ms)
{
    double value = ms < 999.5 ? ms : ms / 1000;
    if (ms < 0)
        snprintf(out, CHART_NUMBER_SIZE, "&ndash;");
    else
        snprintf(out, CHART_NUMBER_SIZE, value < 9.95 ? "%.2g %s" : "%.0f %s", value,
                 ms < 999.5 ? "ms" : "s");
    return out;
}

static double column_width(const struct summary *summary)
{
    size_t count = summary_period_count(summary);
    return (double)PLOT_WIDTH / (double)(count < MIN_COLUMNS ? MIN_COLUMNS : count);
}

static double column_left(const struct summary *summary, size_t index)
{
    return LEFT + column_width(summary) * (double)index;
}

/* `height` runs from 0 at the axis to 1 at the top. */
static double y_of(double height)
{
    return TOP + PLOT_HEIGHT * (1 - height);
}

static void open_chart(struct buf *page, const struct summary *summary, const char *title)
{
    const struct overview *all = summary_overview(summary);
    int64_t span_ms = all->last_ms - all->first_ms;
    const char *format = all->period_ms >= DAY_MS  ? "%Y-%m-%d"
                         : span_ms >= DAY_MS / 2   ? "%b %d %H:%M"
                         : all->period_ms >= 60000 ? "%H:%M"
                                                   : "%H:%M:%S";
    buf_printf(page, "<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n", WIDTH, HEIGHT,
               title);
    size_t count = summary_period_count(summary), step = count / TIME_LABELS + 1;
    for (size_t i = 0; i < count; i += step) {
        char stamp[STAMP_SIZE];
        double x = column_left(summary, i);
        buf_printf(page,
                   "<path class='grid' d='M%.1f %dv5'/>"
                   "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
                   x, TOP + PLOT_HEIGHT, x, HEIGHT - 8,
                   stamp_format(stamp, format, summary_period_start(summary, i)));
    }
}

static void add_level(struct buf *page, double height, const char *label)
{
    buf_printf(page,
               "<path class='grid' d='M%d %.1fh%d'/>"
               "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
               LEFT, y_of(height), PLOT_WIDTH, LEFT - 8, y_of(height) + 4, label);
}

/* 1, 2 or 5 times a power of ten, of which at most five reach `most`. */
static uint64_t round_step(uint64_t most)
{
    static const unsigned leads[] = {1, 2, 5};
    for (uint64_t scale = 1;; scale *= 10)
        for (size_t i = 0; i < COUNT_OF(leads); i++)
            if (leads[i] * scale * 5 >= most)
                return leads[i] * scale;
}

static void add_column(struct buf *page, const struct summary *summary, size_t index, double top)
{
    const struct stats *period = summary_period(summary, index);
    char stamp[STAMP_SIZE], count[CHART_NUMBER_SIZE];
    stamp_format(stamp, "%Y-%m-%d %H:%M:%S", summary_period_start(summary, index));
    uint64_t stacked = 0;
    for (size_t status = 0; status < STATUS_COUNT; status++) {
        uint64_t runs = period->by_status[status];
        stacked += runs;
        if (runs)
            buf_printf(page,
                       "<rect class='%s' x='%.1f' y='%.2f' width='%.1f' height='%.2f'>"
                       "<title>%s: %s %s</title></rect>\n",
                       status_names[status], column_left(summary, index),
                       y_of((double)stacked / top), column_width(summary) * 0.85,
                       PLOT_HEIGHT * (double)runs / top, stamp, chart_count(count, runs),
                       status_names[status]);
    }
}

void chart_volume(struct buf *page, const struct summary *summary)
{
    uint64_t most = 1;
    for (size_t i = 0; i < summary_period_count(summary); i++)
        if (summary_period(summary, i)->runs > most)
            most = summary_period(summary, i)->runs;
    uint64_t step = round_step(most), top = (most + step - 1) / step * step;
    open_chart(page, summary, "Runs over time, by outcome");
    char label[CHART_NUMBER_SIZE];
    for (uint64_t level = 0; level <= top; level += step)
        add_level(page, (double)level / (double)top, chart_count(label, level));
    for (size_t i = 0; i < summary_period_count(summary); i++)
        add_column(page, summary, i, (double)top);
    buf_add_text(page, "</svg>\n");
}

/* The powers of ten at the bottom and the top of a logarithmic axis. */
struct decades {
    int low, high;
};

static struct decades latency_decades(const struct summary *summary)
{
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < summary_period_count(summary); i++) {
        const struct stats *period = summary_period(summary, i);
        if (period->timed) {
            least = fmin(least, stats_quantile(period, 0.5));
            most = fmax(most, stats_quantile(period, 0.99));
        }
    }
    if (most <= 0)
        return (struct decades){0, 3};
    return (struct decades){(int)floor(log10(least)), (int)floor(log10(most)) + 1};
}

static void add_quantile(struct buf *page, const struct summary *summary, struct decades axis,
                         const char *name, double fraction)
{
    AUTO_BUF path = buf_with_max(MIB);
    bool joined = false;
    buf_printf(page, "<g class='%s'>", name);
    for (size_t i = 0; i < summary_period_count(summary); i++) {
        double ms = stats_quantile(summary_period(summary, i), fraction);
        if (ms > 0) {
            char stamp[STAMP_SIZE], time[CHART_NUMBER_SIZE];
            double x = column_left(summary, i) + column_width(summary) * 0.425;
            double y = y_of((log10(ms) - axis.low) / (axis.high - axis.low));
            buf_printf(&path, "%c%.1f %.1f", joined ? 'L' : 'M', x, y);
            buf_printf(
                page, "<circle cx='%.1f' cy='%.1f' r='2.2'><title>%s: %s %s</title></circle>\n", x,
                y, stamp_format(stamp, "%Y-%m-%d %H:%M:%S", summary_period_start(summary, i)), name,
                chart_time(time, ms));
        }
        joined = ms > 0;
    }
    buf_printf(page, "<path d='%s'/></g>\n", buf_text(&path));
}

void chart_latency(struct buf *page, const struct summary *summary)
{
    struct decades axis = latency_decades(summary);
    open_chart(page, summary, "Median and 99th percentile of duration over time");
    char label[CHART_NUMBER_SIZE];
    for (int decade = axis.low; decade <= axis.high; decade++)
        add_level(page, (double)(decade - axis.low) / (axis.high - axis.low),
                  chart_time(label, pow(10, decade)));
    add_quantile(page, summary, axis, "median", 0.5);
    add_quantile(page, summary, axis, "p99", 0.99);
    buf_add_text(page, "</svg>\n");
}
