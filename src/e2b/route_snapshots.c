#include "e2b/route_snapshots.h"

#include "base/member.h"
#include "e2b/paging.h"
#include "e2b/route_sandboxes.h"
#include "e2b/wire.h"

/* Those that were taken through our own routes have no template. */
static bool is_a_sandboxs(const json_t *snapshot)
{
    return member_text(snapshot, "template");
}

static bool is_called(const json_t *snapshot, const char *name)
{
    return member_is(snapshot, "snapshot_id", name) || member_is(snapshot, "name", name);
}

const json_t *e2b_choose_snapshot(const json_t *answer, const char *name)
{
    const json_t *list = json_object_get(answer, "snapshots");
    for (size_t i = json_array_size(list); i-- > 0;)
        if (is_a_sandboxs(json_array_get(list, i)) && is_called(json_array_get(list, i), name))
            return json_array_get(list, i);
    return NULL;
}

static void ask(struct api_call *call, enum snapshot_verb verb, const char *id,
                struct session_reply reply)
{
    struct session_options options = {tenant_policy(api_tenant(call)),
                                      .tags.trace_id = api_trace_id(call)};
    struct err err;
    if (tenant_snapshot_call(api_tenant(call), (struct snapshot_request){verb, id, options}, reply,
                             &err) < 0)
        reply.done(reply.context, NULL, &err);
}

void e2b_list_snapshots(struct api_call *call, struct session_reply reply)
{
    ask(call, SNAPSHOT_LIST, NULL, reply);
}

static json_t *show(const json_t *snapshot)
{
    return json_pack("{ss s[s*]}", "snapshotID", member_text(snapshot, "snapshot_id"), "names",
                     member_text(snapshot, "name"));
}

static void on_answer(void *call, json_t *snapshot, const struct err *err)
{
    json_auto_t *shown = snapshot && !err ? show(snapshot) : NULL;
    if (err)
        api_fail(call, err);
    else
        api_reply(call, shown ? 201 : 204, shown);
}

static int read_name(const struct api_call *call, char **name, struct err *err)
{
    int rc = e2b_read_name(api_body(call)->json, "name", name, err);
    if (*name && e2b_template_called(api_tenant(call), *name))
        return err_refuse(err, ERR_INVALID, "name: %s is a template's", *name);
    return rc < 0 ? rc : e2b_check_whole(api_body(call)->json, "memory", err);
}

void e2b_route_take_snapshot(struct api_call *call)
{
    const struct e2b_sandbox *sandbox = e2b_find_running(call);
    if (!sandbox)
        return;
    AUTO_FREE char *name = NULL;
    struct err err;
    if (read_name(call, &name, &err) < 0 ||
        tenant_take_snapshot(api_tenant(call), e2b_session(sandbox, NULL), name,
                             api_session_reply(call, on_answer), &err) < 0)
        api_fail(call, &err);
}

static void reply_with_page(struct api_call *call, const json_t *list)
{
    AUTO_FREE char *sandbox = api_query(call, "sandboxID");
    AUTO_FREE char *name = sandbox ? api_query(call, "name") : NULL;
    CLEANUP(e2b_page_free) struct e2b_page page = {0};
    int64_t place = 0;
    for (size_t i = 0; name && i < json_array_size(list); i++) {
        const json_t *snapshot = json_array_get(list, i);
        int64_t ms = 0;
        e2b_read_time(member_text_or(snapshot, "created", ""), &ms);
        place = 1000 * ms > place ? 1000 * ms : place + 1;
        if (is_a_sandboxs(snapshot) && (!*sandbox || member_is(snapshot, "session_id", sandbox)) &&
            (!*name || is_called(snapshot, name)))
            e2b_page_add(&page, place, show(snapshot));
    }
    if (name)
        e2b_page_reply(&page, call);
}

static void on_listed(void *call, json_t *answer, const struct err *err)
{
    if (err || !api_connection(call))
        on_answer(call, NULL, err);
    else
        reply_with_page(call, json_object_get(answer, "snapshots"));
}

void e2b_route_list_snapshots(struct api_call *call)
{
    e2b_list_snapshots(call, api_session_reply(call, on_listed));
}

static size_t count_called(const json_t *answer, const char *name)
{
    const json_t *list = json_object_get(answer, "snapshots");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        count += is_a_sandboxs(json_array_get(list, i)) && is_called(json_array_get(list, i), name);
    return count;
}

static void delete_next(void *call, json_t *answer, const struct err *err)
{
    (void)answer;
    if (err)
        api_fail(call, err);
    else
        e2b_route_delete_snapshot(call);
}

/* All of a name go, or it would now stand for an older one. */
static void delete_chosen(void *call, json_t *answer, const struct err *err)
{
    const char *name = api_target(call)->file;
    const json_t *snapshot = e2b_choose_snapshot(answer, name);
    if (err)
        api_fail(call, err);
    else if (!snapshot)
        api_refuse(call, 404, "there is no such snapshot");
    else
        ask(call, SNAPSHOT_DELETE, member_text(snapshot, "snapshot_id"),
            api_session_reply(call, count_called(answer, name) > 1 ? delete_next : on_answer));
}

void e2b_route_delete_snapshot(struct api_call *call)
{
    e2b_list_snapshots(call, api_session_reply(call, delete_chosen));
}
