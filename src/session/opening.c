#include "session/opening.h"

#include "io/loop.h"
#include "run/guest_messages.h"
#include "run/review.h"
#include "run/workspace.h"

#include <errno.h>

#define OPEN_MS 60000
#define ERRORS_MAX 600

struct opening {
    struct opening_reply reply;
    struct strlist env;
    struct strlist inherited;
    bool inherits;

    struct pool *pool;
    struct box *box;
    struct buf errors;
    struct event *timer; /* its patience, and then its answer */
    bool opened;
    struct err err;
};

static void take_box(struct opening *opening, bool may_be_warm);

static void on_timer(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct opening *opening = context;
    if (!opening->opened || box_state(opening->box)->ended) {
        box_free(mem_take(&opening->box));
        pool_release(mem_take(&opening->pool));
    } else {
        pool_restock_later(opening->pool); /* in case no step comes */
    }
    opening->reply.opened(opening->reply.context, opening->pool, opening->box, &opening->err);
    loop_drop(&opening->timer);
    strlist_free(&opening->env);
    strlist_free(&opening->inherited);
    buf_free(&opening->errors);
    free(opening);
}

static void on_ready(void *context, struct box *box)
{
    struct opening *opening = context;
    err_set(&opening->err, -ETIMEDOUT, "the interpreter took too long to start");
    loop_set_timer(opening->timer, OPEN_MS);
    box_open_network(box, &pool_setup(opening->pool)->layout,
                     opening->inherits ? &opening->inherited : NULL);
    box_watch(box, workspace_now());
    guest_send_session(box, pool_setup(opening->pool), &opening->env,
                       opening->inherits ? &opening->inherited : NULL);
    box_streams_give_input(box_streams(box), bytes_of(""), -1);
    box_read_output(box, true);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct opening *opening = context;
    size_t room = ERRORS_MAX - opening->errors.len;
    if (stream == STREAM_STDERR)
        buf_add(&opening->errors, data.data, data.len < room ? data.len : room);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct opening *opening = context;
    if ((opening->opened |= bytes_equal(frame->type, "opened")))
        loop_wake(opening->timer);
}

static void on_ended(void *context, struct box *box)
{
    struct opening *opening = context;
    const struct box_state *state = box_state(box);
    /* A fork that died before it saw any code can be replaced. */
    if (state->warm && !opening->opened) {
        box_free(mem_take(&opening->box));
        take_box(opening, false);
        return;
    }
    opening->err = state->why;
    if (state->failed)
        err_wrap(&opening->err, -EIO, "can't build a sandbox");
    else
        err_set(&opening->err, -EIO, "the interpreter did not start: %s",
                opening->errors.len ? buf_text(&opening->errors) : "it ended without a word");
    loop_wake(opening->timer);
}

static void take_box(struct opening *opening, bool may_be_warm)
{
    static const struct box_hooks hooks = {on_ready, on_output, on_frame, .ended = on_ended};
    if (pool_take(opening->pool, NULL, may_be_warm, bytes_of(""), &opening->box, &opening->err) <
        0) {
        loop_wake(opening->timer);
        return;
    }
    event_remove_timer(opening->timer);
    box_attach(opening->box, &hooks, opening);
    if (box_state(opening->box)->ready)
        on_ready(opening, opening->box);
}

static void on_pool(void *context, struct pool *pool, const struct err *err)
{
    struct opening *opening = context;
    if (!(opening->pool = pool))
        opening->err = *err;
    if (pool && pool_check_layers(pool, &opening->err) == 0)
        take_box(opening,
                 review_allows_python(pool_setup(pool)) && guest_suits_template(&opening->env));
    else
        loop_wake(opening->timer);
}

void opening_start(struct event_base *events, struct pools *pools, const struct pool_order *order,
                   const struct strlist *env, struct opening_reply reply)
{
    struct opening *opening = mem_alloc(sizeof *opening);
    *opening = (struct opening){reply, .inherits = order->inherited != NULL,
                                .errors = buf_with_max(ERRORS_MAX),
                                .timer = loop_timer(events, on_timer, opening)};
    strlist_add_all(&opening->env, env);
    if (order->inherited)
        strlist_add_all(&opening->inherited, order->inherited);
    pools_get(pools, order, (struct pool_reply){on_pool, opening});
}
