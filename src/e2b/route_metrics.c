#include "e2b/route_metrics.h"

#include "e2b/sandbox.h"
#include "e2b/wire.h"
#include "session/gauges.h"

#define SAMPLES_MAX 120

struct sample {
    int64_t at_us;
    json_int_t cpu_us, memory_bytes, disk_bytes;
    double cpu_percent; /* of all its processors, since the sample before */
};

struct samples {
    struct sample ring[SAMPLES_MAX];
    size_t count; /* ever taken */
};

static const struct e2b_part part = {sizeof(struct samples)};

static void add_sample(struct samples *samples, const struct e2b_facts *facts, const json_t *gauges)
{
    struct sample before = samples->count ? samples->ring[(samples->count - 1) % SAMPLES_MAX]
                                          : (struct sample){facts->started_us};
    struct sample now = {e2b_now_us(), json_integer_value(json_object_get(gauges, "cpu_us")),
                         json_integer_value(json_object_get(gauges, "memory_bytes")),
                         json_integer_value(json_object_get(gauges, "disk_bytes"))};
    double room_us = (double)(now.at_us - before.at_us) * (double)facts->cpus;
    double used_us = (double)(now.cpu_us - (now.cpu_us < before.cpu_us ? 0 : before.cpu_us));
    now.cpu_percent = used_us < room_us ? 100 * used_us / room_us : 100;
    samples->ring[samples->count++ % SAMPLES_MAX] = now;
}

static json_t *show(const struct sample *sample, const struct e2b_facts *facts)
{
    uint64_t memory_bytes = facts->memory_mib * MIB, disk_bytes = facts->disk_mib * MIB;
    return json_pack("{so sI sI sf sI sI si sI sI}", "timestamp", e2b_time(sample->at_us / 1000),
                     "timestampUnix", (json_int_t)(sample->at_us / 1000000), "cpuCount",
                     (json_int_t)facts->cpus, "cpuUsedPct", sample->cpu_percent, "memUsed",
                     sample->memory_bytes, "memTotal", (json_int_t)memory_bytes, "memCache", 0,
                     "diskUsed", sample->disk_bytes, "diskTotal", (json_int_t)disk_bytes);
}

static void reply(struct api_call *call, struct e2b_sandbox *sandbox)
{
    const struct samples *samples = e2b_part(sandbox, &part);
    uint64_t start = 0, end = UINT64_MAX;
    struct bytes from = http_query_value(api_head(call)->query, "start");
    struct bytes to = http_query_value(api_head(call)->query, "end");
    if ((from.data && !http_parse_number(from, &start)) ||
        (to.data && !http_parse_number(to, &end))) {
        api_refuse(call, 400, "start and end are whole seconds since 1970");
        return;
    }
    json_auto_t *list = json_array();
    size_t first = samples->count > SAMPLES_MAX ? samples->count - SAMPLES_MAX : 0;
    for (size_t i = first; i < samples->count; i++) {
        const struct sample *sample = &samples->ring[i % SAMPLES_MAX];
        uint64_t second = (uint64_t)sample->at_us / 1000000;
        if (second >= start && second <= end)
            json_array_append_new(list, show(sample, e2b_facts(sandbox)));
    }
    api_reply(call, 200, list);
}

static void on_gauges(void *context, json_t *answer, const struct err *err)
{
    struct api_call *call = context;
    struct e2b_sandbox *sandbox = api_state(call);
    if (err) {
        api_fail(call, err);
    } else if (!api_connection(call)) {
        api_finish(call, false);
    } else {
        add_sample(e2b_part(sandbox, &part), e2b_facts(sandbox), answer);
        reply(call, sandbox);
    }
    e2b_release(sandbox);
}

void e2b_route_metrics(struct api_call *call)
{
    struct e2b_sandbox *sandbox = e2b_sandbox_for(call);
    struct session *session = sandbox ? e2b_session(sandbox, NULL) : NULL;
    struct err err;
    if (session && session_read_gauges(session, api_session_reply(call, on_gauges), &err) < 0)
        api_fail(call, &err);
    else if (session)
        api_accept(call, NULL, e2b_hold(sandbox));
    else if (sandbox)
        reply(call, sandbox);
}
