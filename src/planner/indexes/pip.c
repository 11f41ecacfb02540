/* pip's pip.conf files and variables. The run gets variables alone. */
#include "planner/indexes/tools.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/public_indexes.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *option;
    const char *variable;
} options[] = {
    {"index-url", "PIP_INDEX_URL"},
    {"extra-index-url", "PIP_EXTRA_INDEX_URL"},
    {"trusted-host", "PIP_TRUSTED_HOST"},
    {"cert", "PIP_CERT"},
};

static const char *variable_for(char *option)
{
    option += text_starts(option, "--") ? 2 : 0;
    for (char *c = option; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (strcmp(option, options[i].option) == 0)
            return options[i].variable;
    return NULL;
}

struct reader {
    const char *section;
    bool inside;
    const char *variable; /* which a line indented further than `indent` continues */
    size_t indent;
};

static void read_line(struct reader *reader, char *line, struct strlist *settings)
{
    size_t indent = strspn(line, " \t");
    line = survey_trim(line);
    if (!*line || *line == '#' || *line == ';')
        return;
    if (indent > reader->indent) {
        if (reader->variable) {
            const char *so_far = strlist_get(settings, reader->variable);
            AUTO_FREE char *longer = mem_printf("%s %s", so_far, line);
            strlist_set(settings, reader->variable, survey_trim(longer));
        }
        return;
    }
    *reader = (struct reader){reader->section, reader->inside, NULL, SIZE_MAX};
    char *mark = strpbrk(line, *line == '[' ? "]" : "=:");
    if (!mark)
        return;
    *mark = '\0';
    if (*line == '[') {
        reader->inside = strcasecmp(line + 1, reader->section) == 0;
        return;
    }
    reader->indent = indent;
    reader->variable = reader->inside ? variable_for(survey_trim(line)) : NULL;
    if (reader->variable)
        strlist_set(settings, reader->variable, survey_trim(mark + 1));
}

void pip_parse(struct bytes text, const char *section, struct strlist *settings)
{
    AUTO_FREE char *copy = mem_copy(text.data, text.len);
    char *rest = copy;
    struct reader reader = {.section = section, .indent = SIZE_MAX};
    for (char *line; (line = strsep(&rest, "\r\n"));)
        read_line(&reader, line, settings);
}

static const char *variable_or(const char *name, const char *fallback)
{
    return survey_variable(name) ?: fallback;
}

static void list_user_files(struct strlist *files)
{
    const char *home = variable_or("HOME", NULL);
    const char *config = variable_or("XDG_CONFIG_HOME", NULL);
    if (home)
        strlist_push(files, mem_printf("%s/.pip/pip.conf", home));
    if (config)
        strlist_push(files, mem_printf("%s/pip/pip.conf", config));
    else if (home)
        strlist_push(files, mem_printf("%s/.config/pip/pip.conf", home));
}

static void list_site_file(const struct policy *policy, struct strlist *files)
{
    const char *name = policy->python ? policy->python : "python3";
    AUTO_FREE char *python =
        strchr(name, '/') ? mem_strdup(name) : path_search(name, variable_or("PATH", ""));
    if (!python)
        return;
    AUTO_FREE char *bin = path_parent(python);
    AUTO_FREE char *prefix = path_parent(bin);
    strlist_push(files, mem_printf("%s/pip.conf", prefix));
}

/* In pip's order: later wins. */
static void list_files(const struct policy *policy, struct strlist *files)
{
    const char *named = variable_or("PIP_CONFIG_FILE", NULL);
    if (named && strcmp(named, "/dev/null") == 0)
        return;
    AUTO_FREE char *folders = mem_strdup(variable_or("XDG_CONFIG_DIRS", "/etc/xdg"));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        strlist_push(files, mem_printf("%s/pip/pip.conf", folder));
    strlist_add(files, "/etc/pip.conf");
    AUTO_FREE char *existing = named ? realpath(named, NULL) : NULL;
    if (!existing)
        list_user_files(files);
    list_site_file(policy, files);
    if (existing)
        strlist_push(files, path_absolute(NULL, named));
}

static void read_settings(struct survey *survey, struct strlist *settings)
{
    AUTO_STRLIST files = {0};
    AUTO_STRLIST for_install = {0};
    list_files(survey->order->policy, &files);
    for (size_t i = 0; i < files.count; i++) {
        struct bytes text = bytes_of(survey_read(survey, files.items[i]) ?: "");
        pip_parse(text, "global", settings);
        pip_parse(text, "install", &for_install);
    }
    for (size_t i = 0; i < for_install.count; i++)
        strlist_put(settings, for_install.items[i]);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (survey_variable(options[i].variable))
            strlist_set(settings, options[i].variable, getenv(options[i].variable));
}

/* An index that we can't pass on stays, empty, lest the public one be allowed in its place. */
static bool pass_urls(struct survey *survey, const struct strlist *settings, const char *name)
{
    const char *urls = strlist_get(settings, name);
    AUTO_FREE char *clean = urls && *urls ? survey_allow_each(survey, urls) : NULL;
    survey_set(survey, name, clean);
    return clean != NULL;
}

void pip_find(struct survey *survey)
{
    AUTO_STRLIST settings = {0};
    read_settings(survey, &settings);
    if (!pass_urls(survey, &settings, "PIP_INDEX_URL"))
        survey_allow_default(survey, PUBLIC_INDEX_PIP);
    pass_urls(survey, &settings, "PIP_EXTRA_INDEX_URL");
    survey_set(survey, "PIP_TRUSTED_HOST", strlist_get(&settings, "PIP_TRUSTED_HOST"));
    survey_trust(survey, "PIP_CERT", strlist_get(&settings, "PIP_CERT"));
}
