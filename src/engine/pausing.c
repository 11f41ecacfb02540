#include "engine/pausing.h"

#include "base/clock.h"
#include "io/loop.h"
#include "session/keeping/saving.h"

#define LOOK_MS 5
#define PATIENCE_MS 2000
/* Longer than a step has to heed an interrupt. */
#define INSISTENT_PATIENCE_MS 15000

struct pausing {
    struct keeping *keeping;
    char *tenant, *id; /* the session may end while we wait */
    bool insists;
    struct session_reply reply;
    struct event *look;
    uint64_t until_ms;
};

static void finish(void *context, struct snapshot *snapshot, const struct err *err)
{
    (void)snapshot;
    struct pausing *pausing = context;
    pausing->reply.done(pausing->reply.context, NULL, err);
    loop_drop(&pausing->look);
    free(pausing->tenant);
    free(pausing->id);
    free(pausing);
}

static int try_saving(struct pausing *pausing, struct session *session, struct err *err)
{
    const struct gate *gate = session_parts(session)->gate;
    bool is_due = clock_ms() >= pausing->until_ms;
    if (!gate_is_idle(gate) && !pausing->insists && (is_due || gate_is_busy(gate)))
        return err_refuse(err, ERR_BUSY, "the session is busy with another call");
    if (!gate_is_idle(gate) && !is_due) {
        processes_hurry(session_processes(session));
        loop_set_timer(pausing->look, LOOK_MS);
        return 0;
    }
    return saving_start(&(struct saving_order){session, SAVING_PAUSE, pausing->keeping->workers,
                                               pausing->reply.trace_id, finish, pausing},
                        err);
}

static void on_look(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct pausing *pausing = context;
    struct err err;
    struct session *session =
        sessions_find(pausing->keeping->sessions, pausing->tenant, pausing->id, &err);
    if (!session || try_saving(pausing, session, &err) < 0)
        finish(pausing, NULL, &err);
}

void pausing_start(struct keeping *keeping, const struct session *session, bool insists,
                   struct session_reply reply)
{
    const struct session_parts *parts = session_parts(session);
    struct pausing *pausing = mem_alloc(sizeof *pausing);
    *pausing = (struct pausing){keeping,
                                mem_strdup(parts->options->tenant),
                                mem_strdup(parts->id),
                                insists,
                                reply,
                                loop_timer(keeping->events, on_look, pausing),
                                clock_ms() + (insists ? INSISTENT_PATIENCE_MS : PATIENCE_MS)};
    if (insists)
        runs_cancel_steps(parts->runs, session);
    loop_wake(pausing->look);
}
