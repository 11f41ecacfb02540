#include "session/file_task.h"

#include "base/path.h"
#include "session/call.h"
#include "session/life.h"

struct started {
    struct file_task task;
    const struct session_parts *parts;
    struct place *place, *other;
    struct session_call *call;
    json_t *answer;
    int rc;
    struct err err;
};

static void started_free(struct started *started)
{
    place_drop(&started->place);
    place_drop(&started->other);
    json_decref(started->answer);
    free(started);
}

static void work(void *context)
{
    struct started *started = context;
    int rc = place_act_as_run(started->place, true);
    started->rc = rc < 0 ? err_set(&started->err, rc, "can't act as the run's user")
                         : started->task.work(started->place, started->other, started->task.details,
                                              &started->answer, &started->err);
    place_act_as_run(started->place, false);
}

static void answer(void *context)
{
    struct started *started = context;
    if (started->rc < 0)
        session_call_fail(started->call, &started->err);
    else
        session_call_answer(started->call, mem_take(&started->answer));
    started_free(started);
}

static void proceed(void *context, const struct setback *setback)
{
    struct started *started = context;
    if (!setback) {
        workers_add(started->parts->workers, (struct chore){work, answer, started});
        return;
    }
    session_call_fail(started->call, &setback->err);
    started_free(started);
}

static void record(struct started *started)
{
    const struct place *place = started->place, *last = started->other ? started->other : place;
    AUTO_FREE char *first_path = path_absolute(place->workspace.path, place->name);
    AUTO_FREE char *last_path = path_absolute(last->workspace.path, last->name);
    if (started->other)
        session_call_touch(started->call, first_path);
    session_call_record(started->call, started->task.action, place->name, last_path,
                        (struct part_reply){proceed, started});
}

int file_task_start(struct session *session, struct file_task task, struct session_reply reply,
                    struct err *err)
{
    const struct session_parts *parts = session_parts(session);
    struct started *started = mem_alloc(sizeof *started);
    *started = (struct started){task, parts};
    int rc = place_find(parts, task.path, &started->place, err);
    if (rc == 0 && task.other_path)
        rc = place_find(parts, task.other_path, &started->other, err);
    if (rc == 0)
        rc = session_call_begin(parts, GATE_SHARED, reply, &started->call, err);
    if (rc < 0)
        started_free(started);
    else if (task.action)
        record(started);
    else
        proceed(started, NULL);
    return rc;
}
