#include "server/whereabouts.h"

#include "server/forward.h"
#include "server/replica.h"

struct search {
    struct api_call *call;
    struct whereabouts_order order;
};

/* What was passed on once is never passed on again, so there are no loops. */
static bool pass_on(const struct search *search, const char *holder)
{
    struct api_call *call = search->call;
    union address address;
    AUTO_FREE char *pass = replica_pass_for(api_site(call)->replica, api_tenant(call),
                                            search->order.session_id, holder, &address);
    if (pass && !api_target(call)->peer_session)
        forward_start(call, &address, pass, search->order.body);
    else if (pass && holder)
        api_problem(call, 503, "Retry-After: 1\r\n", "the session has moved to another replica");
    else
        return false;
    return true;
}

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    AUTO_FREE struct search *search = context;
    const char *holder = json_string_value(json_object_get(answer, "holder"));
    if (!api_release(search->call) ||
        (err && err->kind == ERR_NOT_FOUND && pass_on(search, holder)))
        return;
    if (err && search->order.resumes)
        api_fail(search->call, err);
    else
        search->order.here(search->call, search->order.context);
}

void whereabouts_find(struct api_call *call, const struct whereabouts_order *order)
{
    if ((!order->resumes && !api_site(call)->replica) ||
        tenant_find_session(api_tenant(call), order->session_id, NULL)) {
        order->here(call, order->context);
        return;
    }
    struct search *search = mem_alloc(sizeof *search);
    *search = (struct search){call, *order};
    AUTO_FREE char *prefix = replica_id_prefix(api_site(call)->replica, api_tenant(call));
    struct paused_request request = {
        order->resumes ? PAUSED_RESUME : PAUSED_DESCRIBE, order->session_id, {.id_prefix = prefix}};
    struct err err;
    api_hold(call, NULL);
    if (tenant_session_call(api_tenant(call), request,
                            (struct session_reply){on_answer, search, api_trace_id(call)},
                            &err) < 0)
        on_answer(search, NULL, &err);
}
