/* The user's settings.xml and the installation's. The run gets a file with their mirrors, the
 * repositories of their active profiles, and placeholders for those servers' credentials. */
#include "planner/indexes/tools.h"

#include "base/path.h"
#include "base/text.h"
#include "planner/indexes/xml.h"
#include "policy/public_indexes.h"

#include <string.h>

#define TEXT_MAX (4 * MIB)

/* Maven looks for this beside the settings, and without it logs in another form. */
#define LOGGER "org.slf4j.simpleLogger."
static const char logging[] = LOGGER "showThreadName=false\n" LOGGER "showLogName=false\n" LOGGER
                                     "logFile=System.out\n" LOGGER "cacheOutputStream=true\n" LOGGER
                                     "levelInBrackets=true\n" LOGGER "warnLevelString=WARNING\n";

/* The user's comes first, and wins. */
enum { FILES = 2 };

struct draft {
    struct survey *survey;
    json_t *files[FILES];
    struct buf mirrors, servers, repositories;
    struct strlist served; /* ids */
    bool central_is_replaced;
};

/* A child's text, with ${env.NAME} filled in. NULL if it has none. */
static char *text_of(const json_t *element, const char *name)
{
    AUTO_FREE char *copy = mem_strdup(xml_text(name ? xml_child(element, name) : element));
    const char *text = copy ? survey_trim(copy) : "";
    AUTO_BUF out = buf_with_max(TEXT_MAX);
    for (const char *start, *end; (start = strstr(text, "${env.")) && (end = strchr(start, '}'));
         text = end + 1) {
        const char *first = start + strlen("${env.");
        AUTO_FREE char *variable = mem_copy(first, (size_t)(end - first));
        const char *value = getenv(variable);
        buf_add(&out, text, (size_t)((value ? start : end + 1) - text));
        buf_add_text(&out, value ? value : "");
    }
    buf_add_text(&out, text);
    return out.len ? mem_strdup(buf_text(&out)) : NULL;
}

static bool has_text(const json_t *element, const char *name, const char *expected)
{
    AUTO_FREE char *text = text_of(element, name);
    return text_same(text, expected);
}

static void write_element(struct buf *out, const char *name, const char *text)
{
    if (!text)
        return;
    buf_printf(out, "<%s>", name);
    for (; *text; text++)
        buf_printf(out, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
    buf_printf(out, "</%s>", name);
}

static void copy_element(struct buf *out, const json_t *element, const char *name)
{
    AUTO_FREE char *text = text_of(element, name);
    write_element(out, name, text);
}

/* The first item with that id, in either file. */
static const json_t *find(const struct draft *draft, const char *list, const char *item,
                          const char *id)
{
    for (size_t i = 0; i < FILES; i++) {
        const json_t *items = xml_list(draft->files[i], list, item);
        for (size_t j = 0; j < json_array_size(items); j++)
            if (has_text(json_array_get(items, j), "id", id))
                return json_array_get(items, j);
    }
    return NULL;
}

static void write_login(struct draft *draft, const json_t *server, const char *url)
{
    AUTO_FREE char *user = text_of(server, "username"), *password = text_of(server, "password");
    if (password && password[0] == '{' && text_ends(password, "}")) {
        survey_warn(draft->survey, "an encrypted password is left out; use ${env.NAME} instead");
    } else if (password && survey_hide_login(draft->survey, url, &user, &password)) {
        write_element(&draft->servers, "username", user);
        write_element(&draft->servers, "password", password);
    }
}

static void write_headers(struct draft *draft, const json_t *server, const char *url)
{
    const json_t *headers = xml_list(xml_child(server, "configuration"), "httpHeaders", "property");
    if (!headers)
        return;
    buf_add_text(&draft->servers, "<configuration><httpHeaders>");
    for (size_t i = 0; i < json_array_size(headers); i++) {
        AUTO_FREE char *value = text_of(json_array_get(headers, i), "value");
        AUTO_FREE char *placeholder = survey_hide(draft->survey, url, value);
        if (!placeholder)
            continue;
        buf_add_text(&draft->servers, "<property>");
        copy_element(&draft->servers, json_array_get(headers, i), "name");
        write_element(&draft->servers, "value", placeholder);
        buf_add_text(&draft->servers, "</property>");
    }
    buf_add_text(&draft->servers, "</httpHeaders></configuration>");
}

static void add_server(struct draft *draft, const char *id, const char *url)
{
    const json_t *server = id ? find(draft, "servers", "server", id) : NULL;
    if (!server || strlist_has(&draft->served, id))
        return;
    strlist_add(&draft->served, id);
    buf_add_text(&draft->servers, "<server>");
    write_element(&draft->servers, "id", id);
    write_login(draft, server, url);
    write_headers(draft, server, url);
    buf_add_text(&draft->servers, "</server>\n");
}

/* Opens the element, for a mirror or a repository that a run can use. */
static bool begin_place(struct draft *draft, const json_t *place, const char *kind, struct buf *out)
{
    AUTO_FREE char *id = text_of(place, "id"), *given = text_of(place, "url");
    AUTO_FREE char *url = survey_allow_login(draft->survey, given, "", NULL);
    if (!url)
        return false;
    add_server(draft, id, url);
    buf_printf(out, "<%s>", kind);
    write_element(out, "id", id);
    write_element(out, "url", url);
    return true;
}

static bool mirrors_central(const json_t *mirror)
{
    AUTO_FREE char *patterns = text_of(mirror, "mirrorOf");
    bool covers = false;
    for (char *rest = patterns, *word; (word = strsep(&rest, ","));) {
        word = survey_trim(word);
        if (strcmp(word, "central") == 0 || strcmp(word, "!central") == 0)
            return word[0] != '!';
        covers = covers || strcmp(word, "*") == 0 || strcmp(word, "external:*") == 0;
    }
    return covers;
}

static void add_mirror(struct draft *draft, const json_t *mirror)
{
    AUTO_FREE char *id = text_of(mirror, "id");
    if (find(draft, "mirrors", "mirror", id) != mirror)
        return;
    draft->central_is_replaced |= mirrors_central(mirror);
    if (has_text(mirror, "blocked", "true") ||
        !begin_place(draft, mirror, "mirror", &draft->mirrors))
        return;
    copy_element(&draft->mirrors, mirror, "mirrorOf");
    buf_add_text(&draft->mirrors, "</mirror>\n");
}

static void add_repository(struct draft *draft, const json_t *repository, const char *kind)
{
    static const char *const policies[] = {"releases", "snapshots"};
    struct buf *out = &draft->repositories;
    if (!begin_place(draft, repository, kind, out))
        return;
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        buf_printf(out, "<%s>", policies[i]);
        copy_element(out, xml_child(repository, policies[i]), "enabled");
        copy_element(out, xml_child(repository, policies[i]), "updatePolicy");
        buf_printf(out, "</%s>", policies[i]);
    }
    buf_printf(out, "</%s>\n", kind);
}

static bool is_active(const struct draft *draft, const json_t *profile)
{
    AUTO_FREE char *id = text_of(profile, "id");
    bool active = has_text(xml_child(profile, "activation"), "activeByDefault", "true");
    for (size_t i = 0; i < FILES; i++) {
        const json_t *names = xml_list(draft->files[i], "activeProfiles", "activeProfile");
        for (size_t j = 0; j < json_array_size(names); j++)
            active = active || has_text(json_array_get(names, j), NULL, id);
    }
    return active && find(draft, "profiles", "profile", id) == profile;
}

static void add_profile(struct draft *draft, const json_t *profile)
{
    static const char *const lists[][2] = {{"repositories", "repository"},
                                           {"pluginRepositories", "pluginRepository"}};
    if (!is_active(draft, profile))
        return;
    buf_printf(&draft->repositories, "<profile><id>fumehood-%zu</id>", draft->repositories.len);
    buf_add_text(&draft->repositories, "<activation><jdk>!0</jdk></activation>");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *items = xml_list(profile, lists[i][0], lists[i][1]);
        buf_printf(&draft->repositories, "<%s>\n", lists[i][0]);
        for (size_t j = 0; j < json_array_size(items); j++)
            add_repository(draft, json_array_get(items, j), lists[i][1]);
        buf_printf(&draft->repositories, "</%s>", lists[i][0]);
    }
    buf_add_text(&draft->repositories, "</profile>\n");
}

static json_t *read_file(struct survey *survey, const char *path)
{
    const char *text = survey_read(survey, path);
    struct err err;
    json_t *root = text ? xml_parse(text, &err) : NULL;
    if (text && !root)
        survey_give_up(survey, path, err.text);
    return root;
}

static char *installations_file(const struct survey *survey)
{
    AUTO_FREE char *program = survey_program(survey, "mvn");
    AUTO_FREE char *real = program ? realpath(program, NULL) : NULL;
    AUTO_FREE char *bin = real ? path_parent(real) : NULL, *top = bin ? path_parent(bin) : NULL;
    return top ? path_absolute(top, "conf/settings.xml") : NULL;
}

void maven_find(struct survey *survey)
{
    AUTO_FREE char *users = survey_path(NULL, ".m2", "settings.xml"),
                   *shared = installations_file(survey);
    json_auto_t *user = read_file(survey, users), *global = read_file(survey, shared);
    struct draft draft = {survey, {user, global}};
    draft.mirrors = draft.servers = draft.repositories = buf_with_max(TEXT_MAX);
    for (size_t i = 0; i < FILES; i++) {
        const json_t *mirrors = xml_list(draft.files[i], "mirrors", "mirror");
        const json_t *profiles = xml_list(draft.files[i], "profiles", "profile");
        for (size_t j = 0; j < json_array_size(mirrors); j++)
            add_mirror(&draft, json_array_get(mirrors, j));
        for (size_t j = 0; j < json_array_size(profiles); j++)
            add_profile(&draft, json_array_get(profiles, j));
    }
    if (!draft.central_is_replaced)
        survey_allow_default(survey, PUBLIC_INDEX_MAVEN);
    AUTO_FREE char *text = mem_printf(
        "<settings>\n<mirrors>\n%s</mirrors>\n<servers>\n%s</servers>\n<profiles>\n%s</profiles>\n"
        "</settings>\n",
        buf_text(&draft.mirrors), buf_text(&draft.servers), buf_text(&draft.repositories));
    if (draft.mirrors.len || draft.repositories.len) {
        strlist_set(&survey->found->files, MAVEN_SETTINGS, text);
        strlist_set(&survey->found->files, MAVEN_FOLDER "/logging/simplelogger.properties",
                    logging);
    }
    buf_free(&draft.mirrors);
    buf_free(&draft.servers);
    buf_free(&draft.repositories);
    strlist_free(&draft.served);
}
