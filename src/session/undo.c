#include "session/undo.h"

#include "run/review.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The supervisor, the worker, an atomic step's fork, and the go-between that makes a fork. */
#define PROCESSES_BESIDE_MARKS 4
#define STEP_MARK "step"

struct mark {
    char name[24];
    struct peer *fork; /* NULL for an atomic step that is not Python */
};

struct undo {
    struct event_base *events;
    const struct pool_setup *setup;
    struct supervisor *supervisor;
    struct worker *worker;
    struct folder_marks *folder;

    struct mark marks[UNDO_MARKS_MAX];
    size_t mark_count;
    uint64_t marks_made;
    struct mark fresh; /* a checkpoint in the making, or an atomic step's */
    bool keeps_step_files;
    char *step_obstacle; /* why the atomic step under way has no mark, or NULL */

    /* What is under way. */
    struct part_reply reply;
    struct mark *target;
    struct peer *returning;
    bool has_processes; /* in the background */
    bool leaves_folder;
    bool has_setback;
    struct setback setback;
    struct strlist warnings;
};

static void begin(struct undo *undo, struct part_reply reply)
{
    undo->reply = reply;
    undo->has_setback = undo->leaves_folder = false;
    strlist_free(&undo->warnings);
}

static void answer(struct undo *undo)
{
    struct setback setback = undo->setback;
    part_answer(&undo->reply, undo->has_setback ? &setback : NULL);
}

/* Returns the error to fill. */
static struct err *set_back(struct undo *undo, const char *limit)
{
    undo->has_setback = true;
    undo->setback.limit = limit;
    return &undo->setback.err;
}

static bool is_step(const struct mark *mark)
{
    return strcmp(mark->name, STEP_MARK) == 0;
}

static struct frame facts_of(const struct mark *mark)
{
    return (struct frame){.pairs = mark->fork ? buf_bytes(&peer_state(mark->fork)->facts)
                                              : bytes_of("")};
}

static bool is_direct(const struct undo *undo)
{
    const struct policy *policy = undo->setup->policy;
    return policy->work_dir && policy->work_dir_mode == WORK_DIR_DIRECT;
}

/* Returns false if the box has ended. */
static bool take_count(struct undo *undo, const struct frame *count, const char *what)
{
    if (count)
        undo->has_processes = frame_get_number(count, "processes", 0) > 0;
    else
        err_set(set_back(undo, NULL), -EIO, "can't %s: the sandbox has ended", what);
    return count;
}

static void check_folder(struct undo *undo, const struct folder_outcome *outcome)
{
    undo->leaves_folder = outcome->err || outcome->warning;
    if (outcome->err)
        *set_back(undo, outcome->is_past_limit ? "disk" : NULL) = *outcome->err;
    if (outcome->warning)
        strlist_add(&undo->warnings, outcome->warning);
}

static void warn_of_what_stays(struct undo *undo, const struct mark *mark)
{
    const struct pool_setup *setup = undo->setup;
    struct frame fork = facts_of(mark);
    const struct {
        bool applies;
        const char *text;
    } warnings[] = {
        {is_direct(undo), "changes to the host work directory are not undone"},
        {setup->policy->home != NULL, "changes to the lasting home are not undone"},
        {setup->policy->write.count > 0, "changes under filesystem.write are not undone"},
        {undo->has_processes, "background processes are running, and are not rolled back"},
        {frame_get_number(&fork, "sockets", 0) > 0,
         "sockets were open at the checkpoint, and what passed through them is not undone"},
        {setup->layout.box.settings.proxy_port != 0, "what is sent over the network is not undone"},
        {frame_get_number(&fork, "unknown_events", 0) > 0,
         "the sandbox has no /proc, so changes to what an event loop waits for are not undone"},
        {frame_get_number(&fork, "unnamed_files", 0) > 0,
         "changes to open files that have no name are not undone"},
    };
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (warnings[i].applies)
            strlist_add(&undo->warnings, warnings[i].text);
}

static void drop_mark(struct undo *undo, size_t at)
{
    folder_marks_drop(undo->folder, undo->marks[at].name);
    peer_free(undo->marks[at].fork);
    memmove(&undo->marks[at], &undo->marks[at + 1],
            (--undo->mark_count - at) * sizeof *undo->marks);
}

/* Returns mark_count if there is none. */
static size_t find_mark(const struct undo *undo, const char *name)
{
    size_t at = 0;
    while (at < undo->mark_count && strcmp(undo->marks[at].name, name) != 0)
        at++;
    return at;
}

/* Making a mark: a fork, then the files. */

static void keep_fresh(struct undo *undo)
{
    uint64_t processes = undo->setup->policy->limits.processes;
    uint64_t room = processes > PROCESSES_BESIDE_MARKS ? processes - PROCESSES_BESIDE_MARKS : 1;
    if (undo->mark_count == UNDO_MARKS_MAX || undo->mark_count == room) {
        strlist_push(&undo->warnings, mem_printf("a session keeps %zu marks, so %s was dropped",
                                                 undo->mark_count, undo->marks[0].name));
        drop_mark(undo, 0);
    }
    undo->marks[undo->mark_count++] = undo->fresh;
    undo->fresh.fork = NULL;
}

static void finish_mark(struct undo *undo)
{
    struct frame fork = facts_of(&undo->fresh);
    if (frame_get_number(&fork, "threads", 0) > 0)
        worker_release_threads(undo->worker);
    if (undo->has_setback) {
        peer_free(mem_take(&undo->fresh.fork));
    } else if (!is_step(&undo->fresh)) {
        warn_of_what_stays(undo, &undo->fresh);
        keep_fresh(undo);
    }
    answer(undo);
}

static void on_saved(void *context, const struct folder_outcome *outcome)
{
    check_folder(context, outcome);
    finish_mark(context);
}

static void copy_files(struct undo *undo)
{
    folder_marks_save(undo->folder, undo->fresh.name, facts_of(&undo->fresh).pairs,
                      (struct folder_reply){on_saved, undo});
}

static void on_counted(void *undo, const struct frame *count)
{
    if (take_count(undo, count, "make a checkpoint"))
        copy_files(undo);
    else
        finish_mark(undo);
}

/* An atomic step gives its warnings only if it is undone. */
static void save_files(struct undo *undo)
{
    if (is_step(&undo->fresh))
        copy_files(undo);
    else
        supervisor_count_groups(undo->supervisor, (struct supervisor_reply){on_counted, undo});
}

static void on_forked(void *context, const struct setback *none)
{
    (void)none;
    struct undo *undo = context;
    if (peer_is_usable(undo->fresh.fork)) {
        save_files(undo);
        return;
    }
    /* An interpreter that does not answer would not take a step either. */
    if (peer_was_too_slow(undo->fresh.fork))
        peer_give_up(worker_peer(undo->worker));
    AUTO_FREE char *refusal = mem_strdup(peer_state(undo->fresh.fork)->refusal);
    peer_free(mem_take(&undo->fresh.fork));
    worker_release_threads(undo->worker);
    if (!refusal)
        err_set(set_back(undo, "processes"), -EIO,
                "can't fork the interpreter for a checkpoint; is limits.processes or "
                "limits.memory used up?");
    else if (is_step(&undo->fresh))
        undo->step_obstacle = mem_take(&refusal);
    else
        err_refuse(set_back(undo, NULL), ERR_INVALID, "can't make a checkpoint: %s", refusal);
    answer(undo);
}

static void fork_interpreter(struct undo *undo)
{
    struct frame_stream *stream = peer_stream(worker_peer(undo->worker));
    if (!(undo->fresh.fork = peer_order(undo->events, undo->supervisor, stream))) {
        err_sys(set_back(undo, NULL), "connect to a checkpoint");
        answer(undo);
        return;
    }
    frame_stream_begin(stream, "checkpoint");
    frame_stream_send(stream);
    peer_await(undo->fresh.fork, (struct part_reply){on_forked, undo});
}

int undo_check_possible(const struct undo *undo, struct err *err)
{
    if (review_allows_python(undo->setup))
        return 0;
    if (undo->setup->interpreter)
        return err_refuse(err, ERR_FORBIDDEN,
                          "checkpoints and atomic steps need python3 in allowed_commands");
    return err_refuse(err, ERR_INVALID, "checkpoints and atomic steps need Python: %s",
                      undo->setup->no_interpreter.text);
}

void undo_checkpoint(struct undo *undo, struct part_reply reply)
{
    begin(undo, reply);
    snprintf(undo->fresh.name, sizeof undo->fresh.name, "mark-%lu",
             (unsigned long)++undo->marks_made);
    fork_interpreter(undo);
}

void undo_mark_step(struct undo *undo, bool with_interpreter, struct part_reply reply)
{
    begin(undo, reply);
    undo->fresh = (struct mark){STEP_MARK};
    undo->keeps_step_files = true;
    if (with_interpreter)
        fork_interpreter(undo);
    else
        save_files(undo);
}

/* Going back: the interpreter ends, the files are restored, and the fork takes its place. */

static void on_returned(void *context, const struct setback *none)
{
    (void)none;
    struct undo *undo = context;
    if (peer_is_usable(undo->returning)) {
        peer_add_warnings(undo->returning, &undo->warnings);
        worker_replace(undo->worker, mem_take(&undo->returning));
    } else {
        const char *refusal = peer_state(undo->returning)->refusal;
        if (!undo->has_setback)
            err_set(set_back(undo, NULL), -EIO,
                    "the files are restored, but the paused interpreter could not go on%s%s",
                    refusal ? ": " : "; ",
                    refusal ? refusal : "is limits.processes or limits.memory used up?");
        peer_free(mem_take(&undo->returning));
    }
    answer(undo);
}

/* An atomic step's fork is used once, and goes on itself. A mark's makes another. */
static void wake_fork(struct undo *undo, const struct strlist *moved)
{
    struct frame_stream *stream = peer_stream(undo->target->fork);
    struct part_reply reply = {on_returned, undo};
    bool once = is_step(undo->target);
    undo->returning =
        once ? mem_take(&undo->target->fork) : peer_order(undo->events, undo->supervisor, stream);
    if (!undo->returning) {
        err_sys(set_back(undo, NULL),
                "the files are restored, but there is no connecting to the paused interpreter");
        answer(undo);
        return;
    }
    struct buf *frame = frame_stream_begin(stream, once ? "resume" : "copy");
    for (size_t i = 0; i < moved->count; i++)
        frame_add_text(frame, "moved", moved->items[i]);
    frame_stream_send(stream);
    (once ? peer_await_again : peer_await)(undo->returning, reply);
}

static void on_restored(void *context, const struct folder_outcome *outcome)
{
    struct undo *undo = context;
    check_folder(undo, outcome);
    warn_of_what_stays(undo, undo->target);
    if (undo->target->fork)
        wake_fork(undo, outcome->moved);
    else
        answer(undo);
}

static void on_counted_again(void *context, const struct frame *count)
{
    struct undo *undo = context;
    if (take_count(undo, count, "restore the files"))
        folder_marks_restore(undo->folder, undo->target->name,
                             (struct folder_reply){on_restored, undo});
    else
        answer(undo);
}

/* The supervisor's answer also says that it has killed what it was told to. */
static void restore_files(void *context, const struct setback *none)
{
    (void)none;
    struct undo *undo = context;
    supervisor_count_groups(undo->supervisor, (struct supervisor_reply){on_counted_again, undo});
}

static void go_back(struct undo *undo, struct mark *target, struct part_reply reply)
{
    begin(undo, reply);
    undo->target = target;
    if (target->fork)
        worker_end(undo->worker, (struct part_reply){restore_files, undo});
    else
        restore_files(undo, NULL);
}

int undo_check_mark(const struct undo *undo, const char *name, struct err *err)
{
    size_t at = find_mark(undo, name);
    if (at == undo->mark_count)
        return err_refuse(err, ERR_NOT_FOUND, "the session has no mark \"%.40s\"", name);
    if (!peer_is_usable(undo->marks[at].fork))
        return err_refuse(
            err, ERR_NOT_FOUND,
            "%s is lost: its interpreter was killed, as when limits.memory is reached", name);
    return 0;
}

void undo_rollback(struct undo *undo, const char *name, struct part_reply reply)
{
    go_back(undo, &undo->marks[find_mark(undo, name)], reply);
}

void undo_step(struct undo *undo, struct part_reply reply)
{
    if (undo_has_step_mark(undo)) {
        go_back(undo, &undo->fresh, reply);
        return;
    }
    begin(undo, reply);
    err_refuse(set_back(undo, NULL), ERR_INVALID, "%s", undo->step_obstacle);
    answer(undo);
}

bool undo_has_step_mark(const struct undo *undo)
{
    return !undo->step_obstacle;
}

void undo_end_step(struct undo *undo)
{
    free(mem_take(&undo->step_obstacle));
    peer_free(mem_take(&undo->fresh.fork));
}

void undo_drop_step_files(struct undo *undo)
{
    if (undo->keeps_step_files)
        folder_marks_drop(undo->folder, STEP_MARK);
    undo->keeps_step_files = false;
}

void undo_drop_mark(struct undo *undo, const char *name)
{
    size_t at = find_mark(undo, name);
    if (at < undo->mark_count)
        drop_mark(undo, at);
}

json_t *undo_list_marks(const struct undo *undo)
{
    json_t *names = json_array();
    for (size_t i = 0; i < undo->mark_count; i++)
        json_array_append_new(names, json_string(undo->marks[i].name));
    return names;
}

uint64_t undo_count_made(const struct undo *undo)
{
    return undo->marks_made;
}

void undo_count_from(struct undo *undo, uint64_t made)
{
    undo->marks_made = made;
}

bool undo_leaves_workspace(const struct undo *undo)
{
    return is_direct(undo) || undo->leaves_folder;
}

const struct strlist *undo_warnings(const struct undo *undo)
{
    return &undo->warnings;
}

struct undo *undo_new(struct event_base *events, const struct pool_setup *setup,
                      struct supervisor *supervisor, struct worker *worker,
                      struct folder_marks *folder)
{
    struct undo *undo = mem_alloc(sizeof *undo);
    *undo = (struct undo){events, setup, supervisor, worker, folder};
    return undo;
}

void undo_free(struct undo *undo)
{
    if (!undo)
        return;
    for (size_t i = 0; i < undo->mark_count; i++)
        peer_free(undo->marks[i].fork);
    folder_marks_free(undo->folder);
    strlist_free(&undo->warnings);
    free(undo);
}
