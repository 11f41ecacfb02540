/* npm's global and user .npmrc, and its variables. The run gets a file with the registries alone.
 */
#include "planner/indexes/tools.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/public_indexes.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#define VARIABLE_START "npm_config_"
#define TEXT_MAX (4 * MIB)

/* ${NAME} stays as it is where the variable is unset, and ${NAME?} goes. */
static char *expand(const char *text)
{
    AUTO_BUF out = buf_with_max(TEXT_MAX);
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        bool optional = end[-1] == '?';
        AUTO_FREE char *name = mem_copy(start + 2, (size_t)(end - start) - 2 - optional);
        const char *value = getenv(name) ?: optional ? "" : NULL;
        buf_add(&out, text, (size_t)((value ? start : end + 1) - text));
        buf_add_text(&out, value ? value : "");
    }
    buf_add_text(&out, text);
    return mem_strdup(buf_text(&out));
}

/* Takes off the quotes, or else what follows a comment's mark. */
static char *unquote(char *text)
{
    text = survey_trim(text);
    size_t len = strlen(text);
    if (len >= 2 && text[0] == text[len - 1] && (text[0] == '"' || text[0] == '\'')) {
        json_auto_t *string = text[0] == '"' ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
        text[len - 1] = '\0';
        return expand(json_string_value(string) ?: text + 1);
    }
    char *end = text;
    for (const char *c = text; *c && *c != ';' && *c != '#'; c++) {
        c += c[0] == '\\' && c[1] && strchr("\\;#", c[1]);
        *end++ = *c;
    }
    *end = '\0';
    return expand(survey_trim(text));
}

void npm_parse(const char *text, struct strlist *settings)
{
    AUTO_FREE char *copy = mem_strdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        line = survey_trim(line);
        if (*line == '[')
            break; /* keys in a section are none of npm's own */
        char *raw_key = strsep(&line, "=");
        AUTO_FREE char *key = line && !strchr(";#", *raw_key) ? unquote(raw_key) : NULL;
        AUTO_FREE char *value = key ? unquote(line) : NULL;
        if (key && !strchr(key, '='))
            strlist_set(settings, key, value);
    }
}

static void read_variables(struct strlist *settings)
{
    for (char **each = environ; *each; each++) {
        if (strncasecmp(*each, VARIABLE_START, strlen(VARIABLE_START)) != 0 ||
            !strchr(*each, '=') || !strchr(*each, '=')[1])
            continue;
        AUTO_FREE char *setting = mem_strdup(*each + strlen(VARIABLE_START));
        for (char *c = setting; setting[0] != '/' && *c != '='; c++)
            *c = (char)(*c == '_' && c > setting ? '-' : tolower((unsigned char)*c));
        strlist_put(settings, setting);
    }
}

static char *user_file(const struct strlist *variables)
{
    const char *named = strlist_get(variables, "userconfig");
    return named ? mem_strdup(named) : survey_path(NULL, ".", ".npmrc");
}

/* Beside the node on PATH, unless a setting says otherwise. Debian's is in /etc. */
static char *global_file(const struct survey *survey, const struct strlist *settings)
{
    const char *named = strlist_get(settings, "globalconfig");
    const char *prefix = strlist_get(settings, "prefix") ?: survey_variable("PREFIX");
    if (named || prefix)
        return named ? mem_strdup(named) : mem_printf("%s/etc/npmrc", prefix);
    AUTO_FREE char *node = survey_program(survey, "node");
    AUTO_FREE char *real = node ? realpath(node, NULL) : NULL;
    AUTO_FREE char *bin = path_parent(real ? real : "/usr/bin/node"), *top = path_parent(bin);
    AUTO_FREE char *beside = path_absolute(top, "etc/npmrc");
    bool in_etc = strcmp(top, "/usr") == 0 && access(beside, F_OK) < 0;
    return in_etc ? mem_strdup("/etc/npmrc") : mem_take(&beside);
}

static void read_settings(struct survey *survey, struct strlist *settings)
{
    AUTO_STRLIST higher = {0};
    read_variables(&higher);
    AUTO_FREE char *user = user_file(&higher);
    npm_parse(survey_read(survey, user) ?: "", &higher);
    read_variables(&higher);
    AUTO_FREE char *global = global_file(survey, &higher);
    npm_parse(survey_read(survey, global) ?: "", settings);
    for (size_t i = 0; i < higher.count; i++)
        strlist_put(settings, higher.items[i]);
}

static const char *setting_at(const struct strlist *settings, const char *place, const char *name)
{
    AUTO_FREE char *key = mem_printf("%s:%s", place, name);
    const char *value = strlist_get(settings, key);
    return value && *value && !strstr(value, "${") ? value : NULL;
}

static char *from_base64(const char *text)
{
    AUTO_BUF plain = buf_with_max(TEXT_MAX);
    return text && codec_add_unbase64(&plain, bytes_of(text)) == 0 ? mem_strdup(buf_text(&plain))
                                                                   : NULL;
}

/* `place` is //HOST/PATH, as npm's keys spell it. */
static void write_login(struct survey *survey, const struct strlist *settings, const char *url,
                        const char *place, struct buf *out)
{
    AUTO_FREE char *token = survey_hide(survey, url, setting_at(settings, place, "_authToken"));
    if (token) {
        buf_printf(out, "%s:_authToken=%s\n", place, token);
        return;
    }
    AUTO_FREE char *both = from_base64(setting_at(settings, place, "_auth"));
    char *rest = both;
    AUTO_FREE char *user =
        mem_strdup(both ? strsep(&rest, ":") : setting_at(settings, place, "username"));
    AUTO_FREE char *password =
        both ? mem_strdup(rest) : from_base64(setting_at(settings, place, "_password"));
    if ((!both && !password) || !survey_hide_login(survey, url, &user, &password))
        return;
    survey_note_secret(survey, setting_at(settings, place, both ? "_auth" : "_password"));
    AUTO_FREE char *login = mem_printf("%s:%s", user, password);
    json_auto_t *encoded = codec_json_base64(bytes_of(login));
    buf_printf(out, "%s:_auth=\"%s\"\n", place, json_string_value(encoded));
}

/* Those for any path of the registry's host: its tarballs often lie beside its own. */
static void write_logins(struct survey *survey, const struct strlist *settings, const char *url,
                         struct strlist *done, struct buf *out)
{
    const char *host = strstr(url, "//");
    size_t host_len = 2 + strcspn(host + 2, "/");
    for (size_t i = 0; i < settings->count; i++) {
        AUTO_FREE char *place = mem_copy(settings->items[i], strcspn(settings->items[i], "="));
        char *colon = strrchr(place, ':');
        if (!colon || strpbrk(place, "\r\n"))
            continue;
        *colon = '\0';
        if (strncasecmp(place, host, host_len) != 0 || !strchr("/", place[host_len]) ||
            strlist_has(done, place))
            continue;
        strlist_add(done, place);
        write_login(survey, settings, url, place, out);
    }
}

static bool is_registry(const char *key)
{
    return strcmp(key, "registry") == 0 ||
           (key[0] == '@' && text_ends(key, ":registry") && !strpbrk(key, "\r\n"));
}

void npm_find(struct survey *survey)
{
    AUTO_STRLIST settings = {0};
    AUTO_STRLIST done = {0};
    AUTO_BUF out = buf_with_max(TEXT_MAX);
    read_settings(survey, &settings);
    if (!strlist_get(&settings, "registry") && !survey->without_default)
        strlist_set(&settings, "registry", PUBLIC_INDEX_NPM);
    for (size_t i = 0; i < settings.count; i++) {
        AUTO_FREE char *key = mem_copy(settings.items[i], strcspn(settings.items[i], "="));
        const char *given = strlist_get(&settings, key);
        AUTO_FREE char *bare = is_registry(key) ? survey_allow(survey, given) : NULL;
        if (!bare)
            continue;
        /* npm reads no .netrc. */
        AUTO_FREE char *url = survey_allow_login(survey, given, "", NULL);
        buf_printf(&out, "%s=%s\n", key, url);
        write_logins(survey, &settings, bare, &done, &out);
    }
    if (text_same(strlist_get(&settings, "strict-ssl"), "false"))
        buf_add_text(&out, "strict-ssl=false\n");
    strlist_set(&survey->found->files, NPM_SETTINGS, buf_text(&out));
    survey_trust(survey, "NPM_CONFIG_CAFILE", strlist_get(&settings, "cafile"));
    survey_trust(survey, "NODE_EXTRA_CA_CERTS", survey_variable("NODE_EXTRA_CA_CERTS"));
}
