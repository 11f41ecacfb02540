#include "planner/indexes/survey.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "egress/target.h"
#include "planner/host_writes.h"
#include "planner/indexes/netrc.h"
#include "planner/indexes/toml.h"
#include "policy/public_indexes.h"

#include <ctype.h>
#include <event2/http.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FILE_MAX (256 * KIB)
#define SPACES " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* A user's name that is this long is a token. To hide a short one would garble the replies in which
 * it happens to occur. */
#define TOKEN_MIN 32

const char *survey_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *survey_path(const char *variable, const char *in_home, const char *rest)
{
    const char *named = variable ? survey_variable(variable) : NULL;
    const char *home = survey_variable("HOME");
    AUTO_FREE char *folder = named  ? path_absolute(NULL, named)
                             : home ? path_absolute(home, in_home)
                                    : NULL;
    return folder ? path_absolute(folder, rest) : NULL;
}

char *survey_trim(char *text)
{
    text += strspn(text, SPACES);
    for (size_t len = strlen(text); len && strchr(SPACES, text[len - 1]);)
        text[--len] = '\0';
    return text;
}

char *survey_variable_name(const char *prefix, const char *name, const char *suffix)
{
    char *whole = mem_printf("%s%s%s", prefix, name, suffix);
    for (char *c = whole; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) ? toupper((unsigned char)*c) : '_');
    return whole;
}

void survey_warn(struct survey *survey, const char *text)
{
    AUTO_FREE char *warning = mem_printf("%s's package index: %s", survey->tool, text);
    strlist_add_unique(survey->order->warnings, warning);
}

void survey_give_up(struct survey *survey, const char *path, const char *why)
{
    AUTO_FREE char *text = mem_printf("can't learn it from %s: %s", path, why);
    survey_warn(survey, text);
    survey->without_default = true;
}

/* A run that could write the file would choose the next run's hosts. */
static bool run_decides(const struct survey *survey, const char *path)
{
    const char *work_dir = survey->order->policy->work_dir;
    AUTO_STRLIST tops = {0};
    strlist_add_all(&tops, survey->order->changeable);
    char *real = work_dir ? realpath(work_dir, NULL) : NULL;
    if (real)
        strlist_push(&tops, real);
    return host_writes_decides(&tops, path);
}

char *survey_program(const struct survey *survey, const char *name)
{
    AUTO_FREE char *folders = mem_strdup(survey_variable("PATH"));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = path_search(name, folder);
        if (path && !run_decides(survey, path))
            return mem_take(&path);
    }
    return NULL;
}

/* Otherwise the public index would silently take the place of a private one. */
static int pass_over(struct survey *survey, const char *path)
{
    AUTO_FREE char *text = mem_printf("%s is not read, since runs can write it", path);
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        survey_warn(survey, text);
    return -ENOENT;
}

static int read_file(struct survey *survey, const char *path, struct buf *text)
{
    if (run_decides(survey, path))
        return pass_over(survey, path);
    path_watch_content(survey->order->watch, path);
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, text);
}

const char *survey_read(struct survey *survey, const char *path)
{
    for (size_t i = 0; path && i < survey->paths.count; i++)
        if (strcmp(survey->paths.items[i], path) == 0)
            return survey->texts.items[i];
    AUTO_BUF text = buf_with_max(FILE_MAX);
    AUTO_FREE char *whole = path ? path_absolute(NULL, path) : NULL;
    int rc = whole ? read_file(survey, whole, &text) : -ENOENT;
    if (rc == -ENOENT || rc == -ENOTDIR || rc == -EACCES || rc == -EISDIR)
        return NULL;
    if (rc < 0 || strlen(buf_text(&text)) < text.len) {
        survey_give_up(survey, path,
                       rc == -EMSGSIZE ? "it is larger than 256KiB"
                       : rc < 0        ? strerror(-rc)
                                       : "it is not text in UTF-8");
        return NULL;
    }
    const char *start = buf_text(&text);
    strlist_add(&survey->paths, whole);
    strlist_add(&survey->texts, start + (text_starts(start, BYTE_ORDER_MARK) ? 3 : 0));
    return survey->texts.items[survey->texts.count - 1];
}

void survey_read_toml(struct survey *survey, const char *path, json_t *settings)
{
    const char *text = survey_read(survey, path);
    struct err err;
    json_auto_t *table = text ? toml_parse(text, &err) : NULL;
    if (table)
        json_object_update_recursive(settings, table);
    else if (text)
        survey_give_up(survey, path, err.text);
}

/* An '@' further on is that of a password with a slash in it. */
static bool split(const char *text, struct url *url, struct target *target)
{
    for (const char *c = text; c && *c; c++)
        if (!isgraph((unsigned char)*c))
            return false;
    if (!text || !url_split(bytes_of(text), url) || !url_target(url, target))
        return false;
    const char *at = strchr(url->rest.data, '@');
    return !at || at[-1] == '/';
}

static char *join(const struct url *url, const char *login)
{
    return mem_printf("%.*s://%s%.*s%.*s", (int)url->scheme.len, url->scheme.data, login,
                      (int)url->authority.len, url->authority.data,
                      (int)strcspn(url->rest.data, "?#"), url->rest.data);
}

char *survey_allow(struct survey *survey, const char *url_text)
{
    struct url url;
    struct target target;
    char entry[TARGET_TEXT_SIZE];
    if (!split(url_text, &url, &target))
        return NULL;
    strlist_add_unique(&survey->found->hosts, target_text(entry, &target));
    const char *files = public_index_files(target.host);
    if (files)
        strlist_add_unique(&survey->found->hosts, files);
    return join(&url, "");
}

void survey_allow_default(struct survey *survey, const char *url)
{
    if (!survey->without_default)
        free(survey_allow(survey, url));
}

void survey_note_secret(struct survey *survey, const char *spelling)
{
    for (size_t i = 0; spelling && i < survey->paths.count; i++)
        if (strstr(survey->texts.items[i], spelling))
            strlist_add_unique(&survey->found->secret_files, survey->paths.items[i]);
}

char *survey_hide(struct survey *survey, const char *url_text, const char *value)
{
    struct url url;
    struct target target;
    char entry[TARGET_TEXT_SIZE];
    if (!survey->with_credentials || !value || !*value || !split(url_text, &url, &target))
        return NULL;
    struct secrets *secrets = &survey->found->secrets;
    AUTO_STRLIST hosts = {0};
    strlist_add(&hosts, target_text(entry, &target));
    AUTO_FREE char *name = mem_printf("%s-index-%zu", survey->tool, secrets->count + 1);
    struct err err;
    if (secrets_add(secrets, name, &hosts, bytes_of(value), &err) < 0) {
        AUTO_FREE char *why =
            mem_printf("the credentials for %s are left out: %s", entry, err.text);
        survey_warn(survey, why);
        return NULL;
    }
    secrets->items[secrets->count - 1].only_reads = true;
    survey_note_secret(survey, value);
    return secrets_placeholder(name);
}

static bool hide_in_place(struct survey *survey, const char *url, char **text)
{
    AUTO_FREE char *value = *text;
    return (*text = survey_hide(survey, url, value)) != NULL;
}

bool survey_hide_login(struct survey *survey, const char *url, char **user, char **password)
{
    if (!*user)
        *user = mem_strdup("");
    if (!*password)
        *password = mem_strdup("");
    bool has_password = **password;
    bool user_is_token = !has_password || (strlen(*user) >= TOKEN_MIN && !strchr(*user, '@'));
    return (!has_password || hide_in_place(survey, url, password)) &&
           (!user_is_token || hide_in_place(survey, url, user));
}

static void read_userinfo(struct bytes userinfo, char **user, char **password)
{
    AUTO_FREE char *copy = mem_copy(userinfo.data, userinfo.len);
    char *rest = copy;
    *user = evhttp_uridecode(strsep(&rest, ":"), 0, NULL);
    *password = rest ? evhttp_uridecode(rest, 0, NULL) : NULL;
}

static void read_netrc(struct survey *survey, const struct target *target, char **user,
                       char **password)
{
    AUTO_FREE char *usual = survey_path(NULL, ".", ".netrc");
    const char *text = survey_read(survey, survey_variable("NETRC") ?: usual);
    char with_port[TARGET_TEXT_SIZE];
    if (text && !netrc_find(text, target_text(with_port, target), user, password))
        netrc_find(text, target->host, user, password);
}

char *survey_allow_login(struct survey *survey, const char *url_text, const char *given_user,
                         const char *given_password)
{
    struct url url;
    struct target target;
    AUTO_FREE char *bare = survey_allow(survey, url_text), *user = NULL, *password = NULL;
    if (!bare || !survey->with_credentials || !split(url_text, &url, &target))
        return mem_take(&bare);
    if (url.userinfo.len) {
        read_userinfo(url.userinfo, &user, &password);
    } else if (given_user || given_password) {
        user = mem_strdup(given_user);
        password = mem_strdup(given_password);
    } else {
        read_netrc(survey, &target, &user, &password);
    }
    if (!survey_hide_login(survey, bare, &user, &password))
        return mem_take(&bare);
    AUTO_FREE char *spelling =
        url.userinfo.len ? mem_copy(url.userinfo.data, url.userinfo.len) : NULL;
    survey_note_secret(survey, spelling);
    AUTO_FREE char *escaped = evhttp_uriencode(user, -1, 0);
    AUTO_FREE char *login = mem_printf("%s%s%s@", escaped, *password ? ":" : "", password);
    return join(&url, login);
}

char *survey_allow_each(struct survey *survey, const char *urls)
{
    AUTO_STRLIST clean = {0};
    AUTO_FREE char *copy = mem_strdup(urls);
    for (char *rest = copy, *word; (word = strsep(&rest, SPACES));) {
        char *url = survey_allow_login(survey, word, NULL, NULL);
        if (url)
            strlist_push(&clean, url);
    }
    return strlist_join(&clean, " ");
}

/* The file becomes readable, so it must not be a link that a run could point elsewhere. */
void survey_trust(struct survey *survey, const char *variable, const char *given)
{
    if (!given || !*given)
        return;
    AUTO_FREE char *path =
        text_starts(given, "~/") ? survey_path(NULL, ".", given + 2) : path_absolute(NULL, given);
    AUTO_FREE char *real = !path || run_decides(survey, path) ? NULL : realpath(path, NULL);
    if (real)
        strlist_set(&survey->found->authorities, variable, real);
}

void survey_set(struct survey *survey, const char *variable, const char *value)
{
    if (value)
        strlist_set(&survey->found->variables, variable, value);
}
