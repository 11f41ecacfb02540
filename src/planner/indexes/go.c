/* The file that `go env -w` writes, and go's variables. */
#include "planner/indexes/tools.h"

#include "base/text.h"
#include "policy/public_indexes.h"

#include <string.h>

#define TEXT_MAX MIB

static const char *const patterns[] = {"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"};

static void read_file(struct survey *survey, struct strlist *settings)
{
    AUTO_FREE char *usual = survey_path("XDG_CONFIG_HOME", ".config", "go/env");
    const char *path = survey_variable("GOENV") ?: usual;
    AUTO_FREE char *text = text_same(path, "off") ? NULL : mem_strdup(survey_read(survey, path));
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));)
        if (text_starts(line, "GO") && strchr(line, '=') && strchr(line, '=')[1])
            strlist_put(settings, line);
}

static const char *setting(const struct strlist *in_file, const char *name)
{
    return survey_variable(name) ?: strlist_get(in_file, name);
}

/* go sends no password over plain HTTP, and refuses such a URL if it has one. */
static char *allow(struct survey *survey, const char *entry)
{
    if (strcmp(entry, "direct") == 0 || strcmp(entry, "off") == 0)
        return mem_strdup(entry);
    AUTO_FREE char *url = mem_printf("%s%s", strstr(entry, ":/") ? "" : "https://", entry);
    return text_starts(url, "https:") ? survey_allow_login(survey, url, NULL, NULL)
                                      : survey_allow(survey, url);
}

/* The mark after each entry says which of its failures lead on to the next. */
static void add_proxies(struct survey *survey, const char *list)
{
    AUTO_BUF out = buf_with_max(TEXT_MAX);
    while (*list) {
        size_t len = strcspn(list, ",|");
        AUTO_FREE char *entry = mem_copy(list, len), *clean = allow(survey, survey_trim(entry));
        if (clean)
            buf_printf(&out, "%s%.1s", clean, list + len);
        list += len + (list[len] != '\0');
    }
    survey_set(survey, "GOPROXY", out.len ? buf_text(&out) : "off");
}

/* NAME[+KEY] [URL] */
static void add_checksums(struct survey *survey, const char *given)
{
    AUTO_FREE char *copy = mem_strdup(given);
    char *url = survey_trim(copy), *name = strsep(&url, " \t");
    AUTO_FREE char *host = mem_copy(name, strcspn(name, "+"));
    AUTO_FREE char *clean = allow(survey, url ? survey_trim(url) : host);
    AUTO_FREE char *both = url && clean ? mem_printf("%s %s", name, clean) : NULL;
    survey_set(survey, "GOSUMDB", both ? both : name);
}

void go_find(struct survey *survey)
{
    AUTO_STRLIST in_file = {0};
    read_file(survey, &in_file);
    if (setting(&in_file, "GOPROXY"))
        add_proxies(survey, setting(&in_file, "GOPROXY"));
    else
        survey_allow_default(survey, PUBLIC_INDEX_GO);
    if (setting(&in_file, "GOSUMDB"))
        add_checksums(survey, setting(&in_file, "GOSUMDB"));
    else
        survey_allow_default(survey, PUBLIC_INDEX_GO_SUMS);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        survey_set(survey, patterns[i], setting(&in_file, patterns[i]));
    survey_trust(survey, "SSL_CERT_FILE", survey_variable("SSL_CERT_FILE"));
}
