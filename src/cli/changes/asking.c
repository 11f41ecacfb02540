#include "cli/changes/asking.h"

#include "changeset/names.h"
#include "cli/remote.h"
#include "cli/waiting.h"

#include <string.h>

static int ask_engine(struct backend *backend, const struct changeset_task *order, json_t **answer,
                      struct err *err)
{
    struct waiting waiting = {.answer = answer, .err = err};
    struct change_request request = {*order, backend_policy(backend),
                                     backend_options(backend)->agent_id};
    int rc = engine_changes(backend_engine(backend), &request, waiting_reply(&waiting), err);
    return waiting_finish(&waiting, backend, rc);
}

static int ask_server(const struct options *options, const struct changeset_task *order,
                      json_t **answer, struct err *err)
{
    if (order->verb == CHANGES_SETS)
        return remote_call(options->server, "GET", "/v1/changes", NULL, answer, err);
    if (!*order->id || order->id[strspn(order->id, "0123456789abcdef")])
        return err_set(err, -EINVAL, "'%s' is not the id of a change set", order->id);
    json_auto_t *body = json_pack("{sb}", "ignored", order->with_ignored);
    if (order->paths)
        json_object_set_new(body, "paths", names_to_json(order->paths));
    if (options->agent_id)
        json_object_set_new(body, "agent_id", codec_json_string(options->agent_id));
    AUTO_FREE char *path =
        mem_printf("/v1/changes/%s/%s", order->id, changeset_verb_names[order->verb]);
    return remote_call(options->server, "POST", path, body, answer, err);
}

int changes_ask(struct backend *backend, const struct changeset_task *order, json_t **answer,
                struct err *err)
{
    const struct options *options = backend_options(backend);
    return options->server ? ask_server(options, order, answer, err)
                           : ask_engine(backend, order, answer, err);
}
