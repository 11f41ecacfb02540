#include "mcp/schema.h"

#include "base/asset.h"
#include "base/member.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define NAMES_SHOWN 60

json_t *mcp_schema_load(void)
{
    struct bytes text = asset_find("mcp/assets/tools.json");
    return json_loadb(text.data, text.len, 0, NULL);
}

static void add_names(struct buf *text, const char *lead, const struct strlist *names)
{
    if (!names->count)
        return;
    buf_printf(text, " %s ", lead);
    for (size_t i = 0; i < names->count && i < NAMES_SHOWN; i++)
        buf_printf(text, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > NAMES_SHOWN)
        buf_printf(text, " and %zu more", names->count - NAMES_SHOWN);
    buf_add_text(text, ".");
}

static void add_limits(struct buf *text, const struct limits *limits)
{
    const struct {
        const char *name;
        uint64_t value;
        const char *(*spell)(char out[TEXT_AMOUNT_SIZE], uint64_t value);
    } rows[] = {
        {"timeout", limits->timeout_ms, text_duration},
        {"CPU time", limits->cpu_time_ms, text_duration},
        {"memory", limits->memory_bytes, text_size},
        {"address space", limits->address_space_bytes, text_size},
        {"disk", limits->disk_bytes, text_size},
        {"size of one file", limits->file_size_bytes, text_size},
        {"processes and threads", limits->processes},
    };
    size_t shown = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char amount[TEXT_AMOUNT_SIZE];
        if (rows[i].value == UNLIMITED)
            continue;
        buf_printf(text, "%s%s ", shown++ ? ", " : " Limits: ", rows[i].name);
        if (rows[i].spell)
            buf_add_text(text, rows[i].spell(amount, rows[i].value));
        else
            buf_printf(text, "%" PRIu64, rows[i].value);
    }
    buf_add_text(text, shown ? "." : "");
}

static void add_network(struct buf *text, const struct policy *policy)
{
    if (!policy_has_network(policy))
        buf_add_text(text, " The network is off, so nothing can be downloaded or installed.");
    else if (strlist_has(&policy->network.allow, "any"))
        buf_add_text(text, " The network reaches any public host, over TCP.");
    else
        add_names(text, "The network reaches only", &policy->network.allow);
    AUTO_STRLIST secrets = {0};
    for (size_t i = 0; policy_has_network(policy) && i < policy->secret_count; i++) {
        AUTO_FREE char *hosts = strlist_join(&policy->secrets[i].hosts, " or ");
        strlist_push(&secrets, mem_printf("$%s for %s", policy->secrets[i].name, hosts));
    }
    if (secrets.count)
        add_names(text,
                  "These hold placeholders that work as keys in a request's headers:", &secrets);
    add_names(text, "Packages can be installed with", &policy->network.package_indexes);
    if (policy_has_index(policy, "pip"))
        buf_add_text(text, " `pip install` works; use it in a session to keep the packages.");
}

static void add_rules(struct buf *text, const struct policy *policy)
{
    if (policy->work_dir_mode == WORK_DIR_REVIEW)
        buf_add_text(text,
                     " The workspace starts as a folder of the user's. What a session, or a call "
                     "without one, changes there is its own until the user applies it, so work "
                     "in one session. `diff` shows the changes.");
    else if (policy->work_dir_mode == WORK_DIR_READ_ONLY)
        buf_add_text(text, " The workspace is a folder of the user's, and is read-only.");
    else if (policy->work_dir)
        buf_add_text(text,
                     " The workspace is a real folder of the user's: its files outlast calls, "
                     "sessions and resets.");
    if (!policy->any_command && !policy->allowed_commands.count)
        buf_add_text(text, " No program may be run.");
    else if (!policy->any_command)
        add_names(text, "The only programs that may run are", &policy->allowed_commands);
    if (policy->validator.mode != VALIDATOR_BLOCK)
        return;
    add_names(text, "Python code is rejected if it imports", &policy->validator.deny_imports);
    add_names(text, "Python code is rejected if it calls", &policy->validator.deny_calls);
    add_names(text, "These calls are exempt:", &policy->validator.allow);
}

static void drop_tool(json_t *tools, const char *name)
{
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (member_is(json_array_get(tools, i), "name", name))
            json_array_remove(tools, i);
}

json_t *mcp_schema_describe(const json_t *tools, const struct policy *policy)
{
    json_t *described = json_deep_copy(tools), *run_code = json_array_get(described, 0);
    AUTO_BUF text = buf_with_max(MIB);
    buf_printf(&text, "%s\n\nThe operator has set these rules, and they can't be loosened.",
               json_string_value(json_object_get(run_code, "description")));
    add_limits(&text, &policy->limits);
    add_network(&text, policy);
    add_rules(&text, policy);
    json_object_set_new(run_code, "description", codec_json_text(buf_bytes(&text)));
    json_auto_t *hints =
        json_pack("{sb sb}", "openWorldHint", policy_has_network(policy), "destructiveHint",
                  (policy->work_dir && policy->work_dir_mode == WORK_DIR_DIRECT) || policy->home ||
                      policy->write.count || policy_has_network(policy));
    if (policy->work_dir_mode != WORK_DIR_REVIEW)
        drop_tool(described, "diff");
    /* The tools that run code leave these to the policy. */
    for (size_t i = 0; i < json_array_size(described); i++) {
        json_t *annotations = json_object_get(json_array_get(described, i), "annotations");
        if (!json_object_get(annotations, "openWorldHint"))
            json_object_update(annotations, hints);
    }
    return described;
}

static bool has_type(const json_t *value, const char *type)
{
    static const struct {
        const char *name;
        unsigned types;
    } kinds[] = {
        {"string", 1 << JSON_STRING},
        {"boolean", 1 << JSON_TRUE | 1 << JSON_FALSE},
        {"integer", 1 << JSON_INTEGER},
        {"number", 1 << JSON_INTEGER | 1 << JSON_REAL},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].name, type) == 0)
            return kinds[i].types >> json_typeof(value) & 1;
    return false;
}

static int refuse_unknown(const char *tool, const char *name, json_t *properties, struct err *err)
{
    AUTO_STRLIST known = {0};
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        strlist_add(&known, json_object_iter_key(at));
    AUTO_FREE char *list = strlist_join(&known, ", ");
    return err_set(err, -EINVAL, "%s has no argument `%.64s`; it takes %s", tool, name, list);
}

static int check_argument(const char *name, const json_t *value, const json_t *property,
                          struct err *err)
{
    /* Some hosts make a model fill in every argument, with null for those that it doesn't want. */
    if (json_is_null(value))
        return 0;
    const char *type = json_string_value(json_object_get(property, "type"));
    if (!has_type(value, type))
        return err_set(err, -EINVAL, "`%s` must be of type %s", name, type);
    bool is_data = strcmp(name, "code") == 0 || strcmp(name, "content") == 0;
    if (json_is_string(value) && !is_data &&
        strlen(json_string_value(value)) != json_string_length(value))
        return err_set(err, -EINVAL, "`%s` must not hold a NUL", name);
    return 0;
}

static json_t *find_schema(const json_t *tools, const char *name)
{
    json_t *tool;
    for (size_t i = 0; (tool = json_array_get(tools, i)); i++)
        if (strcmp(json_string_value(json_object_get(tool, "name")), name) == 0)
            break;
    return json_object_get(tool, "inputSchema");
}

int mcp_schema_check(const json_t *tools, const char *tool, const json_t *arguments,
                     struct err *err)
{
    json_t *schema = find_schema(tools, tool), *properties = json_object_get(schema, "properties");
    json_t *given = (json_t *)arguments, *required;
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *property = json_object_get(properties, name);
        int rc = property ? check_argument(name, json_object_iter_value(at), property, err)
                          : refuse_unknown(tool, name, properties, err);
        if (rc < 0)
            return rc;
    }
    for (size_t i = 0; (required = json_array_get(json_object_get(schema, "required"), i)); i++) {
        const json_t *value = json_object_get(given, json_string_value(required));
        if (!value || json_is_null(value))
            return err_set(err, -EINVAL, "%s needs the argument `%s`", tool,
                           json_string_value(required));
    }
    return 0;
}

const char *mcp_argument(const json_t *arguments, const char *name)
{
    const char *text = json_string_value(json_object_get(arguments, name));
    return text && text[0] ? text : NULL;
}
