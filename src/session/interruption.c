#include "session/interruption.h"

#include "base/clock.h"
#include "io/loop.h"

#include <signal.h>

#define LOOK_MS 20

/* A job that the command put in the background ignores SIGINT, so once bash is back at its prompt,
 * what is left gets less time. */
static const struct {
    int signal;
    uint64_t grace_ms;
    uint64_t leftovers_ms;
} stages[] = {{SIGINT, 2000, 500}, {SIGTERM, 1000, 1000}, {SIGKILL, 2000, 0}};

struct interruption {
    const struct session_parts *parts;
    struct bash *bash;
    struct offspring *offspring;
    void (*over)(void *context);
    void *context;

    struct event *look;
    bool has_told_bash;
    size_t signals; /* how many stages have begun */
    uint64_t since_ms;
};

static void on_delivered(void *context, const struct frame *answer)
{
    (void)answer;
    struct interruption *interruption = context;
    interruption->since_ms = clock_ms();
    loop_wake(interruption->look);
}

static bool is_due(const struct interruption *interruption, bool at_prompt)
{
    if (!interruption->signals)
        return true;
    size_t stage = interruption->signals - 1;
    return clock_ms() - interruption->since_ms >=
           (at_prompt ? stages[stage].leftovers_ms : stages[stage].grace_ms);
}

/* False once there is nothing more to try. */
static bool advance(struct interruption *interruption)
{
    struct supervisor *supervisor = interruption->parts->supervisor;
    struct supervisor_reply delivered = {on_delivered, interruption};
    const struct bash_state *state = bash_state(interruption->bash);
    bool at_prompt = state->finished || !state->pid;
    if (!interruption->has_told_bash && state->pid) {
        /* First, so that it starts nothing more when its program ends. */
        interruption->has_told_bash = true;
        bash_interrupt(interruption->bash, delivered);
        return true;
    }
    pid_t pids[OFFSPRING_MAX];
    size_t count = offspring_find(interruption->offspring, pids);
    if (supervisor_is_gone(supervisor) || (at_prompt && !count))
        return false;
    if (!is_due(interruption, at_prompt)) {
        if (!at_prompt)
            bash_ask_again(interruption->bash);
        loop_set_timer(interruption->look, LOOK_MS);
        return true;
    }
    if (interruption->signals == COUNT_OF(stages))
        return false;
    supervisor_signal_each(supervisor, pids, count, stages[interruption->signals++].signal,
                           delivered);
    return true;
}

static void on_look(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct interruption *interruption = context;
    if (advance(interruption))
        return;
    interruption->over(interruption->context);
    loop_drop(&interruption->look);
    free(interruption);
}

void interruption_start(const struct session_parts *parts, struct bash *bash,
                        struct offspring *offspring, void (*over)(void *context), void *context)
{
    struct interruption *interruption = mem_alloc(sizeof *interruption);
    *interruption = (struct interruption){
        parts, bash, offspring, over, context, loop_timer(parts->events, on_look, interruption)};
    loop_wake(interruption->look);
}
