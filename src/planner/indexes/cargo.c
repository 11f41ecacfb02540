/* The files in cargo's home, and its variables. The run gets the registries as variables, and the
 * sources, which no variable can give, as a file that assets/cargo.sh puts in place. */
#include "planner/indexes/tools.h"

#include "base/member.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/public_indexes.h"

#include <string.h>
#include <unistd.h>

#define REGISTRIES "CARGO_REGISTRIES_"
#define SPARSE "sparse+"
#define TEXT_MAX MIB

/* cargo prefers the name that has no extension. */
static void read_file(struct survey *survey, const char *name, json_t *settings)
{
    AUTO_FREE char *bare = survey_path("CARGO_HOME", ".cargo", name);
    AUTO_FREE char *usual = bare ? mem_printf("%s.toml", bare) : NULL;
    survey_read_toml(survey, bare && access(bare, F_OK) == 0 ? bare : usual, settings);
}

static const char *without_protocol(const char *index)
{
    return index && text_starts(index, SPARSE) ? index + strlen(SPARSE) : index;
}

static char *allow(struct survey *survey, const char *index)
{
    const char *url = without_protocol(index);
    AUTO_FREE char *clean = survey_allow_login(survey, url, "", NULL);
    return clean ? mem_printf("%s%s", url == index ? "" : SPARSE, clean) : NULL;
}

static void add_registry(struct survey *survey, const char *name, const json_t *table)
{
    AUTO_FREE char *index_variable = survey_variable_name(REGISTRIES, name, "_INDEX");
    AUTO_FREE char *token_variable = survey_variable_name(REGISTRIES, name, "_TOKEN");
    if (strlist_get(&survey->found->variables, index_variable))
        return;
    const char *given = survey_variable(index_variable) ?: member_text(table, "index");
    AUTO_FREE char *index = allow(survey, given);
    AUTO_FREE char *token =
        survey_hide(survey, without_protocol(given),
                    survey_variable(token_variable) ?: member_text(table, "token"));
    survey_set(survey, index_variable, index);
    survey_set(survey, token_variable, token);
    if (token)
        survey_set(survey, "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "cargo:token");
}

/* The token for crates.io is for publishing alone, and stays behind. */
static void add_registries(struct survey *survey, json_t *registries)
{
    const char *name;
    json_t *table;
    json_object_foreach(registries, name, table) add_registry(survey, name, table);
    for (char **each = environ; *each; each++) {
        AUTO_FREE char *variable = mem_copy(*each, strcspn(*each, "="));
        if (!text_starts(variable, REGISTRIES) ||
            !text_ends(variable + strlen(REGISTRIES), "_INDEX"))
            continue;
        variable[strlen(variable) - strlen("_INDEX")] = '\0';
        add_registry(survey, variable + strlen(REGISTRIES), NULL);
    }
}

/* JSON's strings are TOML's too. */
static void write_pair(struct buf *out, const char *source, const char *key, const char *value)
{
    json_auto_t *name = codec_json_string(source), *text = codec_json_string(value);
    buf_add_text(out, "source.");
    codec_add_json(out, name);
    buf_printf(out, ".%s = ", key);
    codec_add_json(out, text);
    buf_add_text(out, "\n");
}

/* Follows the replacements of crates.io. A folder of the host's is nothing that a run could use. */
static void add_sources(struct survey *survey, const json_t *sources)
{
    AUTO_BUF out = buf_with_max(TEXT_MAX);
    const char *name = "crates-io";
    for (size_t steps = json_object_size(sources); steps > 0; steps--) {
        const char *next = member_text(json_object_get(sources, name), "replace-with");
        name = next ? next : name;
    }
    if (strcmp(name, "crates-io") == 0) {
        survey_allow_default(survey, PUBLIC_INDEX_CARGO);
        return;
    }
    AUTO_FREE char *index = allow(survey, member_text(json_object_get(sources, name), "registry"));
    AUTO_FREE char *variable = survey_variable_name(REGISTRIES, name, "_INDEX");
    if (!index && !strlist_get(&survey->found->variables, variable)) {
        survey_warn(survey, "crates.io is replaced by a source that is no http or https registry");
        return;
    }
    write_pair(&out, "crates-io", "replace-with", name);
    if (index)
        write_pair(&out, name, "registry", index);
    strlist_set(&survey->found->files, CARGO_SOURCES, buf_text(&out));
}

void cargo_find(struct survey *survey)
{
    json_auto_t *settings = json_object();
    read_file(survey, "config", settings);
    read_file(survey, "credentials", settings);
    add_registries(survey, json_object_get(settings, "registries"));
    add_sources(survey, json_object_get(settings, "source"));
    const char *named = member_text(json_object_get(settings, "http"), "cainfo");
    AUTO_FREE char *above = survey_path("CARGO_HOME", ".cargo", "..");
    AUTO_FREE char *file = named && above ? path_absolute(above, named) : NULL;
    survey_trust(survey, "CARGO_HTTP_CAINFO", survey_variable("CARGO_HTTP_CAINFO") ?: file);
}
