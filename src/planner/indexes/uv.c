/* uv's uv.toml files and variables. The run gets variables alone. */
#include "planner/indexes/tools.h"

#include "base/member.h"
#include "policy/public_indexes.h"

#include <string.h>
#include <unistd.h>

/* Highest first, as uv joins them. */
enum { FILES = 2 };

struct choice {
    struct survey *survey;
    char *first; /* the default index, as passed on; empty if it can't be */
    struct strlist others;
};

static char *system_file(void)
{
    AUTO_FREE char *folders = mem_strdup(survey_variable("XDG_CONFIG_DIRS") ?: "/etc/xdg");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = mem_printf("%s/uv/uv.toml", folder);
        if (access(path, F_OK) == 0)
            return mem_take(&path);
    }
    return mem_strdup("/etc/uv/uv.toml");
}

static bool is_on(const char *variable)
{
    const char *value = survey_variable(variable);
    return value && strchr("1tTyY", value[0]);
}

static void read_files(struct survey *survey, json_t *files[FILES])
{
    AUTO_FREE char *user = survey_path("XDG_CONFIG_HOME", ".config", "uv/uv.toml");
    AUTO_FREE char *system = system_file();
    if (survey_variable("UV_CONFIG_FILE")) {
        survey_read_toml(survey, survey_variable("UV_CONFIG_FILE"), files[0]);
    } else if (!is_on("UV_NO_CONFIG")) {
        survey_read_toml(survey, user, files[0]);
        survey_read_toml(survey, system, files[1]);
    }
}

/* NAME=URL, or the URL alone. */
static char *allow(struct survey *survey, const char *name, const char *url)
{
    AUTO_FREE char *user = survey_variable_name("UV_INDEX_", name ? name : "", "_USERNAME");
    AUTO_FREE char *password = survey_variable_name("UV_INDEX_", name ? name : "", "_PASSWORD");
    AUTO_FREE char *clean =
        survey_allow_login(survey, url, survey_variable(user), survey_variable(password));
    return clean && name ? mem_printf("%s=%s", name, clean) : mem_take(&clean);
}

static void add(struct choice *choice, const char *name, const char *url, bool is_default)
{
    if (!url || (is_default && choice->first))
        return;
    char *entry = allow(choice->survey, name, url);
    if (is_default)
        choice->first = entry ? entry : mem_strdup("");
    else if (entry)
        strlist_push(&choice->others, entry);
}

static void add_variable(struct choice *choice, const char *variable, bool is_default)
{
    AUTO_FREE char *copy = mem_strdup(survey_variable(variable));
    for (char *rest = copy, *word; (word = strsep(&rest, " \t\n"));) {
        char *url = word;
        const char *name = word[strcspn(word, "=:")] == '=' ? strsep(&url, "=") : NULL;
        add(choice, name, *url ? url : NULL, is_default);
    }
}

static void add_table(struct choice *choice, const json_t *table)
{
    const json_t *named = json_object_get(table, "index");
    const json_t *extra = json_object_get(table, "extra-index-url");
    for (size_t i = 0; i < json_array_size(named); i++) {
        const json_t *index = json_array_get(named, i);
        /* It serves only the packages that a project pins to it, and the project then names it. */
        if (json_is_true(json_object_get(index, "explicit")))
            free(survey_allow(choice->survey, member_text(index, "url")));
        else
            add(choice, member_text(index, "name"), member_text(index, "url"),
                json_is_true(json_object_get(index, "default")));
    }
    add(choice, NULL, member_text(table, "index-url"), true);
    for (size_t i = 0; i < json_array_size(extra); i++)
        add(choice, NULL, json_string_value(json_array_get(extra, i)), false);
}

static void pass_options(struct survey *survey, json_t *const files[FILES])
{
    AUTO_STRLIST insecure = {0};
    for (size_t i = FILES; i-- > 0;) {
        const json_t *hosts = json_object_get(files[i], "allow-insecure-host");
        for (size_t j = 0; j < json_array_size(hosts); j++)
            strlist_add(&insecure, json_string_value(json_array_get(hosts, j)) ?: "");
        survey_set(survey, "UV_INDEX_STRATEGY", member_text(files[i], "index-strategy"));
        if (json_is_true(json_object_get(files[i], "native-tls")))
            survey_set(survey, "UV_NATIVE_TLS", "1");
    }
    AUTO_FREE char *joined = insecure.count ? strlist_join(&insecure, " ") : NULL;
    survey_set(survey, "UV_INSECURE_HOST", survey_variable("UV_INSECURE_HOST") ?: joined);
    survey_set(survey, "UV_INDEX_STRATEGY", survey_variable("UV_INDEX_STRATEGY"));
    survey_set(survey, "UV_NATIVE_TLS", survey_variable("UV_NATIVE_TLS"));
}

void uv_find(struct survey *survey)
{
    json_auto_t *user = json_object(), *system = json_object();
    json_t *files[FILES] = {user, system};
    read_files(survey, files);
    struct choice choice = {survey};
    add_variable(&choice, "UV_DEFAULT_INDEX", true);
    add_variable(&choice, "UV_INDEX_URL", true);
    add_variable(&choice, "UV_INDEX", false);
    add_variable(&choice, "UV_EXTRA_INDEX_URL", false);
    for (size_t i = 0; i < FILES; i++) {
        add_table(&choice, files[i]);
        add_table(&choice, json_object_get(files[i], "pip"));
    }
    AUTO_FREE char *first = choice.first;
    AUTO_FREE char *others = choice.others.count ? strlist_join(&choice.others, " ") : NULL;
    strlist_free(&choice.others);
    survey_set(survey, "UV_DEFAULT_INDEX", first && *first ? first : NULL);
    survey_set(survey, "UV_INDEX", others);
    /* Beside pip it has pip's index, or none if that could not be learned. */
    if (!first && !policy_has_index(survey->order->policy, "pip"))
        survey_allow_default(survey, PUBLIC_INDEX_PIP);
    pass_options(survey, files);
    if (first || others || !survey->without_default)
        survey_trust(survey, "SSL_CERT_FILE", survey_variable("SSL_CERT_FILE"));
}
