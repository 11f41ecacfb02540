#include "service/metrics.h"

#include "base/clock.h"
#include "base/fd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* As `fumehood audit alerts` has them by default. */
#define LARGE_OUTPUT_BYTES 102400
#define LOOP_RUNS 5
#define LOOP_WINDOW_MS 600000

#define CPU_METRIC "fumehood_cpu_seconds_total"

struct scale {
    double per_unit; /* how many of what is counted make the metric's own unit */
    uint64_t bounds[METRICS_BUCKETS];
};

static const struct scale microseconds = {
    1e6,
    {250, 500, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 500000, 1000000, 2500000,
     5000000, 10000000, 30000000, 60000000, 300000000},
};
static const struct scale bytes = {
    1,
    {MIB, 2 * MIB, 4 * MIB, 8 * MIB, 16 * MIB, 32 * MIB, 64 * MIB, 128 * MIB, 256 * MIB, 512 * MIB,
     GIB, 2 * GIB, 4 * GIB, 8 * GIB, 16 * GIB, 32 * GIB, 64 * GIB, 128 * GIB},
};

static const char *const statuses[METRICS_VALUES] = {
    "ok", "error", "rejected", "timeout", "limit", "cancelled", "internal_error"};
static const char *const limits[METRICS_VALUES] = {"memory",        "cpu_time",  "processes",
                                                   "open_files",    "file_size", "disk",
                                                   "address_space", "packages"};
static const char *const kinds[METRICS_VALUES] = {"read", "write", "network", "command", "syscall"};

static void count_value(uint64_t *counts, const char *const *values, const char *value)
{
    for (size_t i = 0; value && values[i]; i++)
        counts[i] += strcmp(values[i], value) == 0;
}

static void observe(struct histogram *histogram, const struct scale *scale, uint64_t value)
{
    size_t bucket = 0;
    while (bucket < METRICS_BUCKETS && value > scale->bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

void metrics_observe(struct histogram *histogram, uint64_t us)
{
    observe(histogram, &microseconds, us);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

/* A collision costs only an undercount, so each hash has one place. */
static void count_repeat(struct tenant_metrics *metrics, const json_t *record)
{
    uint64_t hash =
        hash_text(hash_text(1, text_at(record, "code_hash")), text_at(record, "agent_id"));
    struct repeat *repeat = &metrics->repeats[(hash >> 32) % METRICS_REPEATS];
    uint64_t now = clock_ms();
    if (repeat->hash != hash || now - repeat->since_ms > LOOP_WINDOW_MS)
        *repeat = (struct repeat){hash, now, 0};
    metrics->loops += ++repeat->count == LOOP_RUNS;
}

static void count_record(struct tenant_metrics *metrics, const json_t *record)
{
    json_int_t output = json_integer_value(json_object_get(record, "stdout_bytes")) +
                        json_integer_value(json_object_get(record, "stderr_bytes"));
    metrics->with_large_output += output > LARGE_OUTPUT_BYTES;
    count_repeat(metrics, record);
}

void metrics_count_outcome(struct tenant_metrics *metrics, const struct outcome *outcome)
{
    const json_t *result = outcome->result;
    const json_t *denials = json_object_get(result, "denials");
    count_value(metrics->runs, statuses, text_at(result, "status"));
    count_value(metrics->limits, limits, text_at(result, "limit"));
    for (size_t i = 0; i < json_array_size(denials); i++)
        count_value(metrics->denials, kinds, text_at(json_array_get(denials, i), "kind"));
    metrics->warm += json_is_true(json_object_get(json_object_get(result, "isolation"), "warm"));
    metrics->with_violations += json_array_size(json_object_get(result, "violations")) > 0;
    metrics->nonzero_exits += json_integer_value(json_object_get(result, "exit_code")) != 0;
    json_int_t peak =
        json_integer_value(json_object_get(json_object_get(result, "usage"), "peak_memory_bytes"));
    if (peak > 0)
        observe(&metrics->peak_memory, &bytes, (uint64_t)peak);
    if (outcome->record)
        count_record(metrics, outcome->record);
}

/* A metric that each tenant has. */
struct family {
    const char *name;
    const char *type;
    size_t offset;
    const char *help;
    const char *label; /* a second one, with a count for each of `values` */
    const char *const *values;
    const struct scale *scale; /* of a histogram */
};

#define AT(field) offsetof(struct tenant_metrics, field)
static const struct family families[] = {
    {"fumehood_runs_total", "counter", AT(runs), "Runs that ended.", "status", statuses},
    {"fumehood_warm_runs_total", "counter", AT(warm), "Runs that found a warm spare."},
    {"fumehood_limits_total", "counter", AT(limits), "Runs that a limit ended.", "limit", limits},
    {"fumehood_denials_total", "counter", AT(denials), "What the sandbox refused.", "kind", kinds},
    {"fumehood_violating_runs_total", "counter", AT(with_violations),
     "Runs in which the validator found something."},
    {"fumehood_nonzero_exits_total", "counter", AT(nonzero_exits),
     "Runs whose exit code was not 0."},
    {"fumehood_large_output_runs_total", "counter", AT(with_large_output),
     "Runs that printed more than 100 KiB."},
    {"fumehood_loops_total", "counter", AT(loops),
     "Times that an agent ran the same code 5 times within 10 minutes."},
    {"fumehood_audit_failures_total", "counter", AT(audit_failures),
     "Requests whose audit record could not be written."},
    {"fumehood_start_failures_total", "counter", AT(start_failures),
     "Requests that did not run because a layer or the audit sink failed."},
    {"fumehood_throttled_total", "counter", AT(throttled), "Requests refused by a quota."},
    {"fumehood_running", "gauge", AT(running), "Runs under way."},
    {"fumehood_queued", "gauge", AT(queued), "Runs that wait for their turn."},
    {"fumehood_run_duration_seconds", "histogram", AT(duration),
     "From leaving the queue to the result.", .scale = &microseconds},
    {"fumehood_queue_duration_seconds", "histogram", AT(queue), "Time in the queue.",
     .scale = &microseconds},
    {"fumehood_run_peak_memory_bytes", "histogram", AT(peak_memory),
     "The most memory that a run held.", .scale = &bytes},
};
#undef AT

void metrics_write_heading(struct buf *text, const char *name, const char *type, const char *help)
{
    buf_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_histogram(struct buf *text, const struct family *family, const char *tenant,
                            const struct histogram *histogram)
{
    const char *name = family->name;
    const struct scale *scale = family->scale;
    uint64_t total = 0;
    for (size_t i = 0; i <= METRICS_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < METRICS_BUCKETS)
            snprintf(bound, sizeof bound, "%.15g", (double)scale->bounds[i] / scale->per_unit);
        total += histogram->counts[i];
        buf_printf(text, "%s_bucket{tenant=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, tenant, bound,
                   total);
    }
    buf_printf(text, "%s_sum{tenant=\"%s\"} %.6f\n", name, tenant,
               (double)histogram->sum / scale->per_unit);
    buf_printf(text, "%s_count{tenant=\"%s\"} %" PRIu64 "\n", name, tenant, total);
}

static const char *label_of(const struct metrics_of_tenant *tenant)
{
    return tenant->name ? tenant->name : "local";
}

/* Every series is there from the start, at zero, so that its first event shows as an increase. */
static void write_series(struct buf *text, const struct family *family,
                         const struct metrics_of_tenant *tenant)
{
    const void *field = (const char *)tenant->metrics + family->offset;
    const uint64_t *counts = field;
    const char *name = label_of(tenant);
    if (family->scale)
        write_histogram(text, family, name, field);
    else if (!family->label)
        buf_printf(text, "%s{tenant=\"%s\"} %" PRIu64 "\n", family->name, name, *counts);
    for (size_t i = 0; family->label && family->values[i]; i++)
        buf_printf(text, "%s{tenant=\"%s\",%s=\"%s\"} %" PRIu64 "\n", family->name, name,
                   family->label, family->values[i], counts[i]);
}

static uint64_t resident_bytes(void)
{
    char text[256];
    if (fd_read_text_at(AT_FDCWD, "/proc/self/statm", text, sizeof text) < 0)
        return 0;
    return strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static uint64_t open_descriptors(void)
{
    AUTO_DIR folder = fd_open_dir(AT_FDCWD, "/proc/self/fd");
    uint64_t count = 0;
    while (folder && fd_next_entry(folder))
        count++;
    return count;
}

void metrics_write_figures(struct buf *text, const struct metrics_figure *figures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        metrics_write_heading(text, figures[i].name, figures[i].type, figures[i].help);
        buf_printf(text, "%s %" PRIu64 "\n", figures[i].name, figures[i].value);
    }
}

void metrics_write_process(struct buf *text)
{
    const struct metrics_figure figures[] = {
        {"process_resident_memory_bytes", "gauge", resident_bytes(),
         "Resident memory of the server, without its sandboxes."},
        {"process_open_fds", "gauge", open_descriptors(), "Open file descriptors."},
    };
    metrics_write_figures(text, figures, COUNT_OF(figures));
}

void metrics_write_tenants(struct buf *text, const struct metrics_of_tenant *tenants, size_t count)
{
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        metrics_write_heading(text, family->name, family->type, family->help);
        for (size_t i = 0; i < count; i++)
            write_series(text, family, &tenants[i]);
    }
    metrics_write_heading(text, CPU_METRIC, "counter",
                          "CPU time of runs and sessions, as their audit records have it.");
    for (size_t i = 0; i < count; i++)
        buf_printf(text, CPU_METRIC "{tenant=\"%s\"} %.6f\n", label_of(&tenants[i]),
                   (double)tenants[i].cpu_us / 1e6);
}
