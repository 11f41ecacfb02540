#include "base/member.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"

#include <stdio.h>
#include <string.h>
#include <yaml.h>

struct listing {
    bool keys;
};

static const struct flag flags[] = {
    {"keys", 0, FLAG_SWITCH, offsetof(struct listing, keys), NULL,
     "list every key with what it means, instead"},
    {0},
};

static const struct usage usage = {
    .name = "policy",
    .about = "Prints the policy that these options make, with every key, as a file that --policy "
             "reads back. A proxy's credentials are hidden.",
    .examples = "fumehood policy --profile strict\n"
                "fumehood policy --memory 4GiB --allow-host api.example.com > policy.yaml\n"
                "fumehood policy --keys\n",
    .groups = OPTIONS_POLICY | OPTIONS_JSON,
    .flags = flags,
};

static bool emit_scalar(yaml_emitter_t *emitter, const char *text, bool quoted)
{
    yaml_event_t event;
    return yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, !quoted, true,
                                        YAML_ANY_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit_value(yaml_emitter_t *emitter, json_t *value);

static bool emit_list(yaml_emitter_t *emitter, json_t *list)
{
    yaml_event_t event;
    bool good =
        yaml_sequence_start_event_initialize(&event, NULL, NULL, true, YAML_FLOW_SEQUENCE_STYLE) &&
        yaml_emitter_emit(emitter, &event);
    for (size_t i = 0; i < json_array_size(list); i++)
        good = good && emit_value(emitter, json_array_get(list, i));
    return good && yaml_sequence_end_event_initialize(&event) && yaml_emitter_emit(emitter, &event);
}

static bool emit_map(yaml_emitter_t *emitter, json_t *map)
{
    yaml_event_t event;
    bool good =
        yaml_mapping_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE) &&
        yaml_emitter_emit(emitter, &event);
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at))
        good = good && emit_scalar(emitter, json_object_iter_key(at), false) &&
               emit_value(emitter, json_object_iter_value(at));
    return good && yaml_mapping_end_event_initialize(&event) && yaml_emitter_emit(emitter, &event);
}

static bool emit_value(yaml_emitter_t *emitter, json_t *value)
{
    if (json_is_object(value))
        return emit_map(emitter, value);
    if (json_is_array(value))
        return emit_list(emitter, value);
    AUTO_FREE char *text = policy_scalar_text(value);
    if (!text)
        return emit_scalar(emitter, "null", false);
    return emit_scalar(emitter, text,
                       !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
}

/* Has it characters that libyaml takes for printable, but that can reorder a terminal's line? */
static bool hides_text(const json_t *whole)
{
    AUTO_BUF text = buf_with_max(4 * DOCUMENT_MAX);
    AUTO_BUF escaped = buf_with_max(16 * DOCUMENT_MAX);
    codec_add_json(&text, whole);
    text_add_escaped(&escaped, text.data, text.len);
    return escaped.len != text.len;
}

static int print_yaml(json_t *whole)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output_file(&emitter, stdout);
    yaml_emitter_set_unicode(&emitter, !hides_text(whole));
    bool good = yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) &&
                yaml_emitter_emit(&emitter, &event) &&
                yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true) &&
                yaml_emitter_emit(&emitter, &event) && emit_value(&emitter, whole) &&
                yaml_document_end_event_initialize(&event, true) &&
                yaml_emitter_emit(&emitter, &event);
    if (!good)
        err_log("cannot print the policy: %s", emitter.problem ? emitter.problem : "no memory");
    yaml_emitter_delete(&emitter);
    return good ? 0 : EXIT_OURS;
}

static int print_keys(bool json)
{
    json_auto_t *list = policy_describe_keys();
    if (json)
        return output_report(list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *key = json_array_get(list, i);
        printf("%-28s %s (%s)\n", member_text(key, "key"), member_text(key, "about"),
               member_text(key, "type"));
    }
    return 0;
}

int command_policy(int argc, char **argv)
{
    struct listing listing = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &listing);
    if (status != OPTIONS_PARSED)
        return status;
    if (listing.keys)
        return print_keys(options.json);

    struct err err;
    AUTO_POLICY policy = NULL;
    if (options_policy(&options, &policy, &err) < 0)
        return output_error(&err);
    json_auto_t *whole = policy_to_json(policy);
    return options.json ? output_report(whole) : print_yaml(whole);
}
