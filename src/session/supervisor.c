#include "session/supervisor.h"

#include "io/loop.h"

#include <signal.h>

/* For a verdict on the longest code. */
#define ANSWER_MS 30000

struct question {
    TAILQ_ENTRY(question) link;
    int64_t id;
    struct supervisor_reply reply;
};

struct supervisor {
    struct box *box;
    bool gone;
    int64_t last_id;
    TAILQ_HEAD(, question) questions;
    struct event *patience; /* since the last answer, while any is owed */
    LIST_HEAD(, exit_watch) watches;
};

static void on_silence(int fd, short what, void *context)
{
    (void)fd, (void)what;
    supervisor_end_box(context);
}

struct supervisor *supervisor_new(struct event_base *events, struct box *box)
{
    struct supervisor *supervisor = mem_alloc(sizeof *supervisor);
    supervisor->box = box;
    supervisor->patience = loop_timer(events, on_silence, supervisor);
    TAILQ_INIT(&supervisor->questions);
    return supervisor;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (supervisor)
        loop_drop(&supervisor->patience);
    free(supervisor);
}

pid_t supervisor_pid_in(const struct frame *frame)
{
    int64_t pid = frame_get_number(frame, "pid", 0);
    return pid > 0 && pid <= INT32_MAX ? (pid_t)pid : 0;
}

static void announce(const struct supervisor *supervisor, struct exit_notice notice)
{
    const struct exit_watch *watch;
    LIST_FOREACH(watch, &supervisor->watches, link)
    watch->exited(watch->context, &notice);
}

static void settle(struct supervisor *supervisor, struct question *question,
                   const struct frame *answer)
{
    struct supervisor_reply reply = question->reply;
    TAILQ_REMOVE(&supervisor->questions, question, link);
    free(question);
    if (TAILQ_EMPTY(&supervisor->questions))
        event_del(supervisor->patience);
    else
        loop_set_timer(supervisor->patience, ANSWER_MS);
    reply.answered(reply.context, answer);
}

void supervisor_take_frame(struct supervisor *supervisor, const struct frame *frame)
{
    if (bytes_equal(frame->type, "exited") && supervisor_pid_in(frame)) {
        announce(supervisor,
                 (struct exit_notice){
                     supervisor_pid_in(frame),
                     (int)(frame_get_number(frame, "status", SIGKILL) & 0xffff),
                     (uint64_t)frame_get_number(frame, "at_us", 0),
                     (uint64_t)(frame_get_number(frame, "peak_kib", 0) & INT32_MAX) * KIB,
                     (uint64_t)frame_get_number(frame, "cpu_us", 0) & INT64_MAX >> 8,
                 });
        return;
    }
    int64_t id = frame_get_number(frame, "id", 0);
    struct question *question;
    TAILQ_FOREACH (question, &supervisor->questions, link)
        if (question->id == id)
            break;
    if (question)
        settle(supervisor, question, frame);
}

void supervisor_take_end(struct supervisor *supervisor)
{
    supervisor->gone = true;
    announce(supervisor, (struct exit_notice){.status = -1});
    /* A reply may ask again, but is then answered at once. */
    for (struct question *question = TAILQ_FIRST(&supervisor->questions), *next; question;
         question = next) {
        next = TAILQ_NEXT(question, link);
        settle(supervisor, question, NULL);
    }
}

bool supervisor_is_gone(const struct supervisor *supervisor)
{
    return supervisor->gone;
}

struct frame_stream *supervisor_stream(const struct supervisor *supervisor)
{
    return box_channel(supervisor->box);
}

void supervisor_ask(struct supervisor *supervisor, struct buf *frame, struct supervisor_reply reply)
{
    frame_add_number(frame, "id", ++supervisor->last_id);
    frame_stream_send(supervisor_stream(supervisor));
    if (supervisor->gone) {
        reply.answered(reply.context, NULL);
        return;
    }
    if (TAILQ_EMPTY(&supervisor->questions))
        loop_set_timer(supervisor->patience, ANSWER_MS);
    struct question *question = mem_alloc(sizeof *question);
    *question = (struct question){.id = supervisor->last_id, .reply = reply};
    TAILQ_INSERT_TAIL(&supervisor->questions, question, link);
}

void supervisor_tell(struct supervisor *supervisor, const char *type, pid_t pid, int signal)
{
    struct buf *frame = frame_stream_begin(supervisor_stream(supervisor), type);
    frame_add_number(frame, "pid", pid);
    frame_add_number(frame, "signal", signal);
    frame_stream_send(supervisor_stream(supervisor));
}

void supervisor_signal_each(struct supervisor *supervisor, const pid_t *pids, size_t count,
                            int signal, struct supervisor_reply reply)
{
    struct buf *frame = frame_stream_begin(supervisor_stream(supervisor), "signal_each");
    for (size_t i = 0; i < count; i++)
        frame_add_number(frame, "pid", pids[i]);
    frame_add_number(frame, "signal", signal);
    supervisor_ask(supervisor, frame, reply);
}

void supervisor_count_groups(struct supervisor *supervisor, struct supervisor_reply reply)
{
    supervisor_ask(supervisor, frame_stream_begin(supervisor_stream(supervisor), "groups"), reply);
}

void supervisor_end_box(struct supervisor *supervisor)
{
    box_stop(supervisor->box);
}

void supervisor_watch(struct supervisor *supervisor, struct exit_watch *watch)
{
    LIST_INSERT_HEAD(&supervisor->watches, watch, link);
}

void supervisor_unwatch(struct exit_watch *watch)
{
    LIST_REMOVE(watch, link);
}
