#include "session/marks.h"

#include "session/call.h"

struct marking {
    const struct session_parts *parts;
    struct session_call *call;
    char *mark; /* to go back to; NULL for a checkpoint */
};

static json_t *describe(const struct marking *marking)
{
    const struct undo *undo = marking->parts->undo;
    json_t *list = json_array(), *answer = json_pack("{so}", "warnings", list);
    for (size_t i = 0; i < undo_warnings(undo)->count; i++)
        json_array_append_new(list, codec_json_string(undo_warnings(undo)->items[i]));
    json_auto_t *marks = marking->mark ? NULL : undo_list_marks(undo);
    if (marks)
        json_object_set(answer, "mark", json_array_get(marks, json_array_size(marks) - 1));
    return answer;
}

static void finish(void *context, const struct setback *setback)
{
    struct marking *marking = context;
    if (setback)
        session_call_fail(marking->call, &setback->err);
    else
        session_call_answer(marking->call, describe(marking));
    free(marking->mark);
    free(marking);
}

static void proceed(void *context, const struct setback *setback)
{
    struct marking *marking = context;
    struct part_reply reply = {finish, marking};
    if (setback)
        finish(marking, setback);
    else if (marking->mark)
        undo_rollback(marking->parts->undo, marking->mark, reply);
    else
        undo_checkpoint(marking->parts->undo, reply);
}

static struct marking *marking_new(const struct session_parts *parts, struct session_call *call,
                                   const char *mark)
{
    struct marking *marking = mem_alloc(sizeof *marking);
    *marking = (struct marking){parts, call, mem_strdup(mark)};
    return marking;
}

int marks_checkpoint(const struct session_parts *parts, struct session_reply reply, struct err *err)
{
    struct session_call *call;
    int rc = undo_check_possible(parts->undo, err);
    if (rc == 0 && (rc = session_call_begin(parts, GATE_EXCLUSIVE, reply, &call, err)) == 0)
        worker_ensure(parts->worker, (struct part_reply){proceed, marking_new(parts, call, NULL)});
    return rc;
}

int marks_rollback(const struct session_parts *parts, const char *mark, struct session_reply reply,
                   struct err *err)
{
    struct session_call *call;
    int rc = gate_is_busy(parts->gate) ? 0 : undo_check_mark(parts->undo, mark, err);
    if (rc == 0 && (rc = session_call_begin(parts, GATE_EXCLUSIVE, reply, &call, err)) == 0)
        session_call_record(call, AUDIT_ROLLBACK, mark, NULL,
                            (struct part_reply){proceed, marking_new(parts, call, mark)});
    return rc;
}
