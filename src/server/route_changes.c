#include "server/route_changes.h"

#include "base/path.h"
#include "changeset/names.h"
#include "server/problems.h"

#include <string.h>

#define CONFLICTS_MAX 10000

struct asking {
    struct api_call *call;
    struct strlist paths;
};

static void refuse_conflicts(struct api_call *call, const json_t *conflicts, const struct err *err)
{
    json_t *paths = json_array();
    for (size_t i = 0; i < json_array_size(conflicts) && i < CONFLICTS_MAX; i++)
        json_array_append(paths, json_array_get(conflicts, i));
    json_auto_t *problem =
        json_pack("{ss ss si so so}", "type", "about:blank", "title", "Conflict", "status", 409,
                  "detail", codec_json_string(err->text), "paths", paths);
    AUTO_BUF text = buf_with_max(HTTP_REPLY_MAX);
    codec_add_json(&text, problem);
    problems_count(api_site(call)->problems, 409);
    api_reply_bytes(call, &(struct http_reply){409, "application/problem+json"}, buf_bytes(&text));
}

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    AUTO_FREE struct asking *asking = context;
    strlist_free(&asking->paths);
    if (!err)
        api_reply(asking->call, 200, answer);
    else if (answer)
        refuse_conflicts(asking->call, answer, err);
    else
        api_fail(asking->call, err);
}

static void ask(struct api_call *call, enum changeset_verb verb)
{
    const struct body *body = api_body(call);
    struct asking *asking = mem_alloc(sizeof *asking);
    asking->call = call;
    struct err err;
    AUTO_POLICY policy = NULL;
    int rc = body->paths && !names_from_json(body->paths, &asking->paths)
                 ? err_refuse(&err, ERR_INVALID,
                              "'paths' must be a list of paths, as a listing gives them")
                 : tenant_resolve_policy(api_tenant(call), &body->policy, &policy, &err);
    struct change_request request = {{verb, .id = api_target(call)->file,
                                      .paths = body->paths ? &asking->paths : NULL,
                                      .with_ignored = body->ignored},
                                     policy,
                                     body->request.agent_id,
                                     body->request.tags};
    if (rc == 0)
        rc = tenant_changes(api_tenant(call), request, (struct session_reply){on_answer, asking},
                            &err);
    if (rc < 0)
        on_answer(asking, NULL, &err);
}

void route_change_sets(struct api_call *call)
{
    ask(call, CHANGES_SETS);
}

void route_changes(struct api_call *call)
{
    enum changeset_verb verb = CHANGES_REVERT;
    while (verb > CHANGES_LIST &&
           strcmp(changeset_verb_names[verb], path_name(api_head(call)->path)) != 0)
        verb--;
    ask(call, verb);
}
