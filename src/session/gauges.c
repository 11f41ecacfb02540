#include "session/gauges.h"

#include "session/file_task.h"
#include "session/life.h"
#include "session/listing.h"

struct reading {
    struct session_reply reply;
    json_int_t cpu_us, memory_bytes;
};

static int measure(const struct place *place, const struct place *other, const void *details,
                   json_t **answer, struct err *err)
{
    (void)other, (void)err;
    const struct reading *reading = details;
    *answer =
        json_pack("{sI sI sI}", "cpu_us", reading->cpu_us, "memory_bytes", reading->memory_bytes,
                  "disk_bytes", (json_int_t)listing_count_bytes(place));
    return 0;
}

static void on_measured(void *context, json_t *answer, const struct err *err)
{
    AUTO_FREE struct reading *reading = context;
    reading->reply.done(reading->reply.context, answer, err);
}

int session_read_gauges(struct session *session, struct session_reply reply, struct err *err)
{
    struct meter *meter = box_meter(session_parts(session)->box);
    struct reading *reading = mem_alloc(sizeof *reading);
    *reading = (struct reading){reply, (json_int_t)meter_read(meter).cpu_us,
                                (json_int_t)meter_read_memory(meter)};
    int rc = file_task_start(session, (struct file_task){measure, .details = reading},
                             (struct session_reply){on_measured, reading}, err);
    if (rc < 0)
        free(reading);
    return rc;
}
