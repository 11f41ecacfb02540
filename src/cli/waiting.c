#include "cli/waiting.h"

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    struct waiting *waiting = context;
    waiting->is_answered = true;
    if (err)
        waiting->rc = err_refuse(waiting->err, err->kind, "%s", err->text);
    else
        *waiting->answer = json_incref(answer);
}

struct session_reply waiting_reply(struct waiting *waiting)
{
    return (struct session_reply){on_answer, waiting};
}

int waiting_finish(struct waiting *waiting, const struct backend *backend, int started)
{
    while (started == 0 && !waiting->is_answered)
        if (event_base_loop(backend_events(backend), EVLOOP_ONCE) != 0)
            abort(); /* the engine holds pointers into the caller's frame */
    return started < 0 ? started : waiting->rc;
}
