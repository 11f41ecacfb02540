#include "session/undo.h"

#include "run/review.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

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
    struct folder_marks *folder; /* NULL unless the workspace is under review */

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
    struct buf files; /* the supervisor's answer, while the reviewed folder has its turn */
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

static void copy_pairs(struct bytes pairs, const char *wanted, struct buf *frame)
{
    struct bytes key, value;
    while (frame_next(&pairs, &key, &value))
        if (bytes_equal(key, wanted))
            frame_add(frame, wanted, value);
}

static struct frame facts_of(const struct mark *mark)
{
    return (struct frame){.pairs = mark->fork ? buf_bytes(&peer_state(mark->fork)->facts)
                                              : bytes_of("")};
}

/* With no private root, the copies lie on the host's disk. */
static bool is_host_full(const struct undo *undo)
{
    const char *folder = zone_scratch_dir(undo->setup->zone);
    uint64_t limit = undo->setup->policy->limits.disk_bytes;
    struct statvfs info;
    return !plan_traits(&undo->setup->layout.box)->private_root && statvfs(folder, &info) == 0 &&
           info.f_bavail * info.f_frsize < limit / 2;
}

/* `files` is the supervisor's answer. */
static void check_files(struct undo *undo, const struct frame *files, const char *what)
{
    struct bytes text = files ? frame_get(files, "text") : bytes_of("the sandbox has ended");
    int64_t error = files ? frame_get_number(files, "errno", 0) : 0;
    if (error == ENOSPC && is_host_full(undo))
        err_set(set_back(undo, NULL), -ENOSPC, "the host's disk has no room to %s", what);
    else if (error == ENOSPC)
        err_refuse(set_back(undo, "disk"), ERR_TOO_LARGE, "limits.disk leaves no room to %s", what);
    else if (text.data)
        err_refuse(set_back(undo, error == ENOMEM ? "memory" : NULL),
                   files ? ERR_TOO_LARGE : ERR_INTERNAL, "can't %s: %.*s", what, (int)text.len,
                   text.data);
}

static bool is_direct(const struct undo *undo)
{
    const struct policy *policy = undo->setup->policy;
    return policy->work_dir && policy->work_dir_mode == WORK_DIR_DIRECT;
}

static void keep_answer(struct undo *undo, const struct frame *files)
{
    buf_free(&undo->files);
    undo->files = buf_with_max(FRAME_STREAM_MAX / 2);
    buf_add(&undo->files, files->pairs.data, files->pairs.len);
}

static void check_folder(struct undo *undo, const struct folder_outcome *outcome)
{
    undo->leaves_folder = outcome->err || outcome->warning;
    if (outcome->err)
        *set_back(undo, outcome->is_past_limit ? "disk" : NULL) = *outcome->err;
    if (outcome->warning)
        strlist_add(&undo->warnings, outcome->warning);
    for (size_t i = 0; i < outcome->moved->count; i++)
        frame_add_text(&undo->files, "moved", outcome->moved->items[i]);
}

static void warn_of_what_stays(struct undo *undo, const struct mark *mark,
                               const struct frame *files)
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
        {frame_get_number(files, "processes", 0) > 0,
         "background processes are running, and are not rolled back"},
        {frame_get_number(&fork, "sockets", 0) > 0,
         "sockets were open at the checkpoint, and what passed through them is not undone"},
        {setup->layout.box.settings.proxy_port != 0, "what is sent over the network is not undone"},
        {frame_get_number(&fork, "unnamed_files", 0) > 0,
         "changes to open files that have no name are not undone"},
    };
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (warnings[i].applies)
            strlist_add(&undo->warnings, warnings[i].text);
}

static void drop_files(struct undo *undo, const char *name)
{
    struct frame_stream *stream = supervisor_stream(undo->supervisor);
    folder_marks_drop(undo->folder, name);
    frame_add_text(frame_stream_begin(stream, "drop"), "mark", name);
    frame_stream_send(stream);
}

static void drop_mark(struct undo *undo, size_t at)
{
    drop_files(undo, undo->marks[at].name);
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

static void finish_mark(struct undo *undo, const struct frame *files)
{
    struct frame fork = facts_of(&undo->fresh);
    if (frame_get_number(&fork, "threads", 0) > 0)
        worker_release_threads(undo->worker);
    if (undo->has_setback) {
        peer_free(mem_take(&undo->fresh.fork));
    } else if (!is_step(&undo->fresh)) {
        warn_of_what_stays(undo, &undo->fresh, files);
        keep_fresh(undo);
    }
    answer(undo);
}

static void on_folder_saved(void *context, const struct folder_outcome *outcome)
{
    struct undo *undo = context;
    check_folder(undo, outcome);
    if (undo->has_setback)
        drop_files(undo, undo->fresh.name);
    finish_mark(undo, &(struct frame){.pairs = buf_bytes(&undo->files)});
}

static void on_saved(void *context, const struct frame *files)
{
    struct undo *undo = context;
    check_files(undo, files, "copy the files for a checkpoint");
    if (undo->has_setback || !undo->folder) {
        finish_mark(undo, files);
        return;
    }
    keep_answer(undo, files);
    folder_marks_save(undo->folder, undo->fresh.name, facts_of(&undo->fresh).pairs,
                      (struct folder_reply){on_folder_saved, undo});
}

static void save_files(struct undo *undo)
{
    struct buf *frame = frame_stream_begin(supervisor_stream(undo->supervisor), "save");
    frame_add_text(frame, "mark", undo->fresh.name);
    copy_pairs(facts_of(&undo->fresh).pairs, "writing", frame);
    supervisor_ask(undo->supervisor, frame, (struct supervisor_reply){on_saved, undo});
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
static void wake_fork(struct undo *undo, const struct frame *files)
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
    copy_pairs(files->pairs, "moved", frame_stream_begin(stream, once ? "resume" : "copy"));
    frame_stream_send(stream);
    (once ? peer_await_again : peer_await)(undo->returning, reply);
}

static void finish_restoring(struct undo *undo, const struct frame *files)
{
    if (files)
        warn_of_what_stays(undo, undo->target, files);
    if (files && undo->target->fork)
        wake_fork(undo, files);
    else
        answer(undo);
}

static void on_folder_restored(void *context, const struct folder_outcome *outcome)
{
    struct undo *undo = context;
    check_folder(undo, outcome);
    finish_restoring(undo, &(struct frame){.pairs = buf_bytes(&undo->files)});
}

static void on_restored(void *context, const struct frame *files)
{
    struct undo *undo = context;
    check_files(undo, files, "restore the files");
    if (!files || !undo->folder) {
        finish_restoring(undo, files);
        return;
    }
    keep_answer(undo, files);
    folder_marks_restore(undo->folder, undo->target->name,
                         (struct folder_reply){on_folder_restored, undo});
}

static void restore_files(void *context, const struct setback *none)
{
    (void)none;
    struct undo *undo = context;
    struct buf *frame = frame_stream_begin(supervisor_stream(undo->supervisor), "restore");
    frame_add_text(frame, "mark", undo->target->name);
    supervisor_ask(undo->supervisor, frame, (struct supervisor_reply){on_restored, undo});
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
        drop_files(undo, STEP_MARK);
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
    buf_free(&undo->files);
    strlist_free(&undo->warnings);
    free(undo);
}
