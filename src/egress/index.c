#include "egress/index.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "egress/target.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#define FILE_MAX (256 * KIB)
#define SPACES " \t\r\n"

static const struct {
    const char *option;
    const char *variable;
} options[] = {
    {"index-url", "PIP_INDEX_URL"},
    {"extra-index-url", "PIP_EXTRA_INDEX_URL"},
    {"trusted-host", "PIP_TRUSTED_HOST"},
    {"cert", "PIP_CERT"},
};

/* Indexes whose files are on another host. */
static const struct {
    const char *index;
    const char *files;
} file_hosts[] = {
    {"pypi.org", "files.pythonhosted.org:443"},
    {"test.pypi.org", "test-files.pythonhosted.org:443"},
};

static char *trim(char *text)
{
    text += strspn(text, SPACES);
    size_t len = strlen(text);
    while (len && strchr(SPACES, text[len - 1]))
        text[--len] = '\0';
    return text;
}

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
    line = trim(line);
    if (!*line || *line == '#' || *line == ';')
        return;
    if (indent > reader->indent) {
        if (reader->variable) {
            const char *so_far = strlist_get(settings, reader->variable);
            AUTO_FREE char *longer = mem_printf("%s %s", so_far, line);
            strlist_set(settings, reader->variable, trim(longer));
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
    reader->variable = reader->inside ? variable_for(trim(line)) : NULL;
    if (reader->variable)
        strlist_set(settings, reader->variable, trim(mark + 1));
}

void index_parse(struct bytes text, const char *section, struct strlist *settings)
{
    AUTO_FREE char *copy = mem_copy(text.data, text.len);
    char *rest = copy + (text_starts(copy, "\xef\xbb\xbf") ? 3 : 0);
    struct reader reader = {.section = section, .indent = SIZE_MAX};
    for (char *line; (line = strsep(&rest, "\n"));)
        read_line(&reader, line, settings);
}

static bool lies_in(const char *path, const char *folder)
{
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    return path_within(path, folder) ||
           (real_path && real_folder && path_within(real_path, real_folder));
}

/* A run that could write the file would choose the next run's hosts. */
static bool run_can_write(const struct policy *policy, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    for (size_t i = 0; i <= policy->write.count; i++) {
        const char *writable = i < policy->write.count ? policy->write.items[i] : policy->work_dir;
        if (writable && (lies_in(path, writable) || lies_in(folder, writable)))
            return true;
    }
    return policy->home && (lies_in(path, policy->home) || lies_in(folder, policy->home));
}

static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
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

/* A file that pip too would pass over gives no text, and is no failure. */
static int read_file(const struct policy *policy, const char *path, struct buf *text)
{
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    int rc = fd < 0 ? -errno : 0;
    if (rc == -ENOENT || rc == -ENOTDIR || rc == -EACCES || run_can_write(policy, path))
        return 0;
    if (rc == 0)
        rc = fd_read_all(fd, text);
    return rc == -EISDIR ? 0 : rc;
}

static void read_files(const struct policy *policy, struct strlist *settings)
{
    AUTO_STRLIST files = {0};
    AUTO_STRLIST for_install = {0};
    list_files(policy, &files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_BUF text = buf_with_max(FILE_MAX);
        int rc = read_file(policy, files.items[i], &text);
        if (rc < 0) {
            /* It may name another index, and then the public one must not be allowed. */
            err_log("can't learn the package index from %s: %s", files.items[i],
                    rc == -EMSGSIZE ? "it is larger than 256KiB" : strerror(-rc));
            strlist_set(settings, "PIP_INDEX_URL", "unknown");
            continue;
        }
        index_parse(buf_bytes(&text), "global", settings);
        index_parse(buf_bytes(&text), "install", &for_install);
    }
    for (size_t i = 0; i < for_install.count; i++)
        strlist_put(settings, for_install.items[i]);
}

static void split_words(const char *text, struct strlist *words)
{
    AUTO_FREE char *copy = mem_strdup(text);
    for (char *rest = copy, *word; (word = strsep(&rest, SPACES));)
        if (*word)
            strlist_add(words, word);
}

static char *without_secrets(const char *urls)
{
    AUTO_STRLIST words = {0};
    AUTO_STRLIST clean = {0};
    split_words(urls, &words);
    for (size_t i = 0; i < words.count; i++) {
        struct url url;
        struct target target;
        /* An '@' further on is that of a password with a slash in it. */
        if (url_split(bytes_of(words.items[i]), &url) && url_target(&url, &target) &&
            !bytes_contain(url.rest, "@"))
            strlist_push(&clean, mem_printf("%.*s://%.*s%.*s", (int)url.scheme.len, url.scheme.data,
                                            (int)url.authority.len, url.authority.data,
                                            (int)strcspn(url.rest.data, "?#"), url.rest.data));
    }
    return strlist_join(&clean, " ");
}

/* The file becomes readable, so it must not be a link that a run could point elsewhere. */
static char *real_ca_file(const struct policy *policy, const char *value)
{
    AUTO_FREE char *path = text_starts(value, "~/")
                               ? mem_printf("%s%s", variable_or("HOME", ""), value + 1)
                               : path_absolute(NULL, value);
    return run_can_write(policy, path) ? NULL : realpath(path, NULL);
}

static char *as_passed_on(const struct policy *policy, const char *name, const char *value)
{
    if (strcmp(name, "PIP_CERT") == 0)
        return real_ca_file(policy, value);
    /* An index that we can't pass on stays, empty, lest the public one be allowed in its place. */
    return text_ends(name, "_URL") ? without_secrets(value) : mem_strdup(value);
}

void index_settings(const struct policy *policy, struct strlist *settings)
{
    if (!policy->network.allow_package_index)
        return;
    AUTO_STRLIST in_files = {0};
    read_files(policy, &in_files);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *name = options[i].variable;
        const char *value = variable_or(name, strlist_get(&in_files, name));
        AUTO_FREE char *clean = value && *value ? as_passed_on(policy, name, value) : NULL;
        if (clean)
            strlist_set(settings, name, clean);
    }
}

static void allow_index(const char *text, struct strlist *allow)
{
    struct url url;
    struct target target;
    char entry[TARGET_TEXT_SIZE];
    if (!url_split(bytes_of(text), &url) || !url_target(&url, &target))
        return;
    strlist_add_unique(allow, target_text(entry, &target));
    for (size_t i = 0; i < COUNT_OF(file_hosts); i++)
        if (strcmp(target.host, file_hosts[i].index) == 0)
            strlist_add_unique(allow, file_hosts[i].files);
}

void index_allowed_hosts(const struct policy *policy, struct strlist *allow)
{
    strlist_add_all(allow, &policy->network.allow);
    if (!policy->network.allow_package_index)
        return;
    AUTO_STRLIST settings = {0};
    AUTO_STRLIST urls = {0};
    index_settings(policy, &settings);
    const char *first = strlist_get(&settings, "PIP_INDEX_URL");
    split_words(first ? first : INDEX_DEFAULT, &urls);
    split_words(strlist_get(&settings, "PIP_EXTRA_INDEX_URL"), &urls);
    for (size_t i = 0; i < urls.count; i++)
        allow_index(urls.items[i], allow);
}
