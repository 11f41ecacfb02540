#include "session/gate.h"

struct gate {
    void (*changed)(void *context);
    void *context;
    unsigned inside;
    unsigned in_background; /* of those */
    bool busy;
    char *why_closed;
    struct err refusal;
    LIST_HEAD(, gate_watch) watches;
};

struct gate *gate_new(void (*changed)(void *context), void *context)
{
    struct gate *gate = mem_alloc(sizeof *gate);
    *gate = (struct gate){changed, context};
    return gate;
}

void gate_free(struct gate *gate)
{
    free(gate->why_closed);
    free(gate);
}

int gate_enter(struct gate *gate, enum gate_pass pass, struct err *err)
{
    if (gate->why_closed)
        return err_refuse(err, ERR_NOT_FOUND, "%s", gate->refusal.text);
    if (pass == GATE_EXCLUSIVE && gate->busy)
        return err_refuse(err, ERR_BUSY, "the session is busy with another call");
    gate->inside++;
    gate->in_background += pass == GATE_BACKGROUND;
    gate->busy |= pass == GATE_EXCLUSIVE;
    if (pass != GATE_BACKGROUND)
        gate->changed(gate->context);
    return 0;
}

void gate_share(struct gate *gate)
{
    gate->busy = false;
}

void gate_leave(struct gate *gate, enum gate_pass pass)
{
    gate->inside--;
    gate->in_background -= pass == GATE_BACKGROUND;
    gate->busy &= pass != GATE_EXCLUSIVE;
    if (pass != GATE_BACKGROUND || gate->why_closed)
        gate->changed(gate->context);
}

void gate_touch(struct gate *gate)
{
    gate->changed(gate->context);
}

void gate_watch(struct gate *gate, struct gate_watch *watch)
{
    LIST_INSERT_HEAD(&gate->watches, watch, link);
}

void gate_unwatch(struct gate_watch *watch)
{
    LIST_REMOVE(watch, link);
}

void gate_close(struct gate *gate, const char *why)
{
    gate->why_closed = mem_strdup(why);
    err_refuse(&gate->refusal, ERR_NOT_FOUND, "the session has ended: %s", why);
    for (struct gate_watch *watch = LIST_FIRST(&gate->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        watch->closed(watch->context);
    }
}

const char *gate_why_closed(const struct gate *gate)
{
    return gate->why_closed;
}

const struct err *gate_refusal(const struct gate *gate)
{
    return gate->why_closed ? &gate->refusal : NULL;
}

bool gate_is_busy(const struct gate *gate)
{
    return gate->busy;
}

bool gate_is_idle(const struct gate *gate)
{
    return gate->inside == gate->in_background;
}

bool gate_is_empty(const struct gate *gate)
{
    return gate->inside == 0;
}
