/* `fumehood snapshots`: lists and deletes snapshots and paused sessions. */
#include "base/member.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/waiting.h"

#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
#define GROUPS (OPTIONS_POLICY | OPTIONS_SERVER)
#define WHERE " The policy options say which snapshots.dir is meant."

static const struct flag flags[] = {
    {"paused", 0, FLAG_SWITCH, 0, NULL, "paused sessions, in place of snapshots"},
    {0},
};

static const struct usage list_usage = {
    "snapshots list",
    NULL,
    "Lists the snapshots that sessions have made, the oldest first." WHERE,
    "fumehood snapshots list\nfumehood snapshots list --paused\n",
    GROUPS | OPTIONS_JSON,
    flags};

static const struct usage delete_usage = {
    "snapshots delete",
    "ID...",
    "Deletes snapshots. Sessions that came from them go on." WHERE,
    "fumehood snapshots delete 5f0c1a52-6d1b-4c0e-9a57-3c2f6e8b7d10\n",
    GROUPS | OPTIONS_AGENT_ID,
    flags};

/* With no `id`, it lists. */
static int ask_server(const struct options *options, bool paused, const char *id, json_t **answer,
                      struct err *err)
{
    if (id && (!*id || id[strspn(id, ID_CHARACTERS)]))
        return err_set(err, -EINVAL, "'%s' is not an id", id);
    AUTO_FREE char *path =
        mem_printf("/v1/%s%s%s", paused ? "sessions" : "snapshots", id ? "/" : "", id ? id : "");
    json_auto_t *body = options->agent_id
                            ? json_pack("{so}", "agent_id", codec_json_string(options->agent_id))
                            : NULL;
    return remote_call(options->server, id ? "DELETE" : "GET", path, body, answer, err);
}

static int ask(struct backend *backend, bool paused, const char *id, json_t **answer,
               struct err *err)
{
    const struct options *options = backend_options(backend);
    if (options->server)
        return ask_server(options, paused, id, answer, err);
    struct waiting waiting = {answer, err};
    struct session_options where = {backend_policy(backend), .agent_id = options->agent_id};
    struct paused_request sessions = {id ? PAUSED_CLOSE : PAUSED_LIST, id, where};
    struct snapshot_request snapshots = {id ? SNAPSHOT_DELETE : SNAPSHOT_LIST, id, where};
    struct engine *engine = backend_engine(backend);
    int rc = paused ? engine_session_call(engine, &sessions, waiting_reply(&waiting), err)
                    : engine_snapshot_call(engine, &snapshots, waiting_reply(&waiting), err);
    return waiting_finish(&waiting, backend, rc);
}

static void add_escaped(struct buf *text, const char *value, const char *after)
{
    text_add_escaped(text, value, strlen(value));
    buf_add_text(text, after);
}

static void add_line(struct buf *text, const json_t *item, bool paused)
{
    add_escaped(text, member_text_or(item, paused ? "session_id" : "snapshot_id", ""), "  ");
    add_escaped(text, member_text_or(item, paused ? "paused_at" : "created", "damaged"), "");
    if (!paused)
        buf_printf(
            text, "  %9lld KiB  %s", json_integer_value(json_object_get(item, "size")) / 1024,
            json_is_true(json_object_get(item, "has_variables")) ? "variables and files" : "files");
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(item, "metadata"), name, value)
    {
        buf_add_text(text, "  ");
        add_escaped(text, name, "=");
        add_escaped(text, json_is_string(value) ? json_string_value(value) : "", "");
    }
    buf_add_text(text, "\n");
}

static int list(struct backend *backend, bool paused)
{
    const char *key = paused ? "sessions" : "snapshots";
    struct err err;
    json_auto_t *answer = NULL;
    if (ask(backend, paused, NULL, &answer, &err) < 0)
        return output_error(&err);
    json_t *items = json_object_get(answer, key);
    for (size_t i = json_array_size(items); paused && i--;)
        if (!member_is(json_array_get(items, i), "state", "paused"))
            json_array_remove(items, i);
    if (backend_options(backend)->json)
        return output_report(answer);
    AUTO_BUF text = buf_with_max(GIB);
    for (size_t i = 0; i < json_array_size(items); i++)
        add_line(&text, json_array_get(items, i), paused);
    return output_bytes(buf_bytes(&text));
}

/* A server would close one that runs, too. */
static int delete_one(struct backend *backend, bool paused, const char *id, struct err *err)
{
    json_auto_t *listed = NULL, *none = NULL;
    int rc =
        paused && backend_options(backend)->server ? ask(backend, true, NULL, &listed, err) : 0;
    const json_t *sessions = json_object_get(listed, "sessions");
    for (size_t i = 0; i < json_array_size(sessions); i++)
        if (member_is(json_array_get(sessions, i), "session_id", id) &&
            !member_is(json_array_get(sessions, i), "state", "paused"))
            return err_set(err, -EBUSY, "the session %s is running", id);
    return rc < 0 ? rc : ask(backend, paused, id, &none, err);
}

static int delete_each(struct backend *backend, bool paused)
{
    const struct strlist *ids = &backend_options(backend)->operands;
    int status = 0;
    struct err err;
    for (size_t i = 0; i < ids->count; i++)
        if (delete_one(backend, paused, ids->items[i], &err) < 0)
            status = output_error(&err);
    return status;
}

static int run(const struct usage *usage, int argc, char **argv)
{
    bool paused = false;
    AUTO_OPTIONS options = {0};
    int status = options_parse(usage, argc, argv, &options, &paused);
    if (status != OPTIONS_PARSED)
        return status;
    if (usage->operands && !options.operands.count)
        return options_refuse(usage, "give an ID; `fumehood snapshots list` shows them");
    struct err err;
    AUTO_BACKEND backend = NULL;
    if (backend_open(&options, &backend, &err) < 0)
        return output_error(&err);
    return (usage->operands ? delete_each : list)(backend, paused);
}

int command_snapshots(int argc, char **argv)
{
    static const struct usage usage = {.name = "snapshots"};
    if (argc < 2)
        return options_refuse(&usage, "name a command: list or delete");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return output_bytes(bytes_of("Usage: fumehood snapshots COMMAND [OPTIONS]\n\n"
                                     "Shows and frees what sessions keep on disk.\n\nCommands:\n"
                                     "  list     list the snapshots, or the paused sessions\n"
                                     "  delete   delete some\n"));
    if (strcmp(argv[1], "list") == 0 || strcmp(argv[1], "delete") == 0)
        return run(argv[1][0] == 'l' ? &list_usage : &delete_usage, argc - 1, argv + 1);
    return options_refuse(&usage, "unknown command '%s': use list or delete", argv[1]);
}
