#include "base/gitignore.h"

#include "base/path.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

struct gitignore_rule {
    char *folder;
    struct strlist parts; /* what lies between its slashes */
    bool is_anchored;     /* to `folder`; otherwise its one part is tried on the last name */
    bool is_exception;
    bool needs_folder;
};

void gitignore_truncate(struct gitignore *ignore, size_t count)
{
    while (ignore->count > count) {
        struct gitignore_rule *rule = &ignore->rules[--ignore->count];
        free(rule->folder);
        strlist_free(&rule->parts);
    }
}

void gitignore_free(struct gitignore *ignore)
{
    gitignore_truncate(ignore, 0);
    free(mem_take(&ignore->rules));
}

/* Without its carriage return, and the last spaces that no backslash keeps. */
static size_t trimmed_len(struct bytes line)
{
    size_t len = line.len - (line.len && line.data[line.len - 1] == '\r'), kept = 0;
    for (size_t i = 0; i < len; i++) {
        if (line.data[i] == '\\' && i + 1 < len)
            kept = ++i + 1;
        else if (line.data[i] != ' ')
            kept = i + 1;
    }
    return kept;
}

static bool is_any_depth(const char *part)
{
    return strlen(part) >= 2 && part[strspn(part, "*")] == '\0';
}

static void add_rule(struct gitignore *ignore, const char *folder, struct bytes line)
{
    AUTO_FREE char *text = mem_copy(line.data, trimmed_len(line));
    struct gitignore_rule rule = {.is_exception = text[0] == '!'};
    char *pattern = text + rule.is_exception;
    size_t len = strlen(pattern);
    if ((rule.needs_folder = len && pattern[len - 1] == '/'))
        pattern[--len] = '\0';
    if (!len || len >= PATH_MAX || text[0] == '#')
        return;
    rule.is_anchored = strchr(pattern, '/');
    pattern += pattern[0] == '/';
    for (char *part; (part = strsep(&pattern, "/"));) {
        /* At the end, it stands for one name at least. */
        if (!pattern && rule.is_anchored && is_any_depth(part))
            strlist_add(&rule.parts, "*");
        strlist_add(&rule.parts, part);
    }
    rule.folder = mem_strdup(folder);
    ignore->rules = mem_resize(ignore->rules, ignore->count + 1, sizeof rule);
    ignore->rules[ignore->count++] = rule;
}

void gitignore_add(struct gitignore *ignore, const char *folder, struct bytes lines)
{
    size_t at = lines.len >= 3 && memcmp(lines.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < lines.len) {
        const char *start = lines.data + at, *end = memchr(start, '\n', lines.len - at);
        size_t len = end ? (size_t)(end - start) : lines.len - at;
        add_rule(ignore, folder, (struct bytes){start, len});
        at += len + 1;
    }
}

void gitignore_add_all(struct gitignore *ignore, const struct strlist *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        add_rule(ignore, "", bytes_of(patterns->items[i]));
}

static const char *after_name(const char *path)
{
    path += strcspn(path, "/");
    return path + (*path == '/');
}

static bool first_name_fits(const char *part, const char *path)
{
    char name[NAME_MAX + 1];
    size_t len = strcspn(path, "/");
    if (len >= sizeof name)
        return false;
    *(char *)mempcpy(name, path, len) = '\0';
    return fnmatch(part, name, 0) == 0;
}

/* Only the latest "**" is ever tried again, with one more name. */
static bool parts_fit(char *const *part, const char *path)
{
    char *const *after_stars = NULL;
    const char *retry = NULL;
    while (*path) {
        if (*part && is_any_depth(*part)) {
            after_stars = ++part;
            retry = path;
        } else if (*part && first_name_fits(*part, path)) {
            part++;
            path = after_name(path);
        } else if (after_stars) {
            part = after_stars;
            path = retry = after_name(retry);
        } else {
            return false;
        }
    }
    while (*part && is_any_depth(*part))
        part++;
    return !*part;
}

static bool rule_fits(const struct gitignore_rule *rule, const char *path, bool is_folder)
{
    size_t len = strlen(rule->folder);
    if ((rule->needs_folder && !is_folder) ||
        (len && (strncmp(path, rule->folder, len) != 0 || path[len] != '/')))
        return false;
    if (!rule->is_anchored)
        return fnmatch(rule->parts.items[0], path_name(path), 0) == 0;
    return parts_fit(rule->parts.items, path + len + (len > 0));
}

bool gitignore_matches(const struct gitignore *ignore, const char *path, bool is_folder)
{
    for (size_t i = ignore->count; i > 0; i--)
        if (rule_fits(&ignore->rules[i - 1], path, is_folder))
            return !ignore->rules[i - 1].is_exception;
    return false;
}

bool gitignore_covers(const struct gitignore *ignore, const char *path, bool is_folder)
{
    if (!ignore->count)
        return false;
    AUTO_FREE char *above = mem_strdup(path);
    for (char *slash = above; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (gitignore_matches(ignore, above, true))
            return true;
    }
    return gitignore_matches(ignore, path, is_folder);
}
