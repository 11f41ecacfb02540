#include "planner/git_files.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/path_trace.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define TEXT_MAX (64 * KIB)

/* The start of a regular file, or NULL with errno set. A run may be swapping the name for a link to
 * a device or a pipe, which merely opening can disturb. */
static char *read_text(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_absolute(folder, name), *text = NULL;
    struct stat info;
    AUTO_FD file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0 || fstat(file, &info) < 0)
        return NULL;
    errno = ENOENT;
    if (!S_ISREG(info.st_mode))
        return NULL;
    size_t size = (uint64_t)info.st_size < TEXT_MAX ? (size_t)info.st_size + 1 : TEXT_MAX;
    text = mem_alloc(size);
    AUTO_FREE char *same = mem_printf("/proc/self/fd/%d", file);
    return fd_read_text_at(AT_FDCWD, same, text, size) < 0 ? NULL : mem_take(&text);
}

static char *read_line(const char *folder, const char *name)
{
    char *text = read_text(folder, name);
    if (text)
        text[strcspn(text, "\r\n")] = '\0';
    return text;
}

/* Without its quotes, escapes, comment and outer blanks. */
static char *plain_value(const char *text)
{
    char *value = mem_strdup(text), *out = value, *end = value;
    bool quoted = false;
    for (const char *at = text + strspn(text, " \t"); *at && (quoted || !strchr("#;", *at)); at++) {
        if (*at == '"')
            quoted = !quoted;
        else
            *out++ = *(at += *at == '\\' && at[1]);
        if (quoted || !strchr(" \t", *at))
            end = out;
    }
    *end = '\0';
    return value;
}

/* The last value of a key in the [core] section of a git folder's own configuration. */
static char *core_setting(const char *folder, const char *key)
{
    AUTO_FREE char *text = read_text(folder, "config");
    char *value = NULL;
    bool in_core = false;
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));) {
        line += text_starts(line, "\xef\xbb\xbf") ? 3 : 0;
        line += strspn(line, " \t");
        if (line[0] == '[')
            in_core = strncasecmp(line, "[core]", strlen("[core]")) == 0;
        if (!in_core || strncasecmp(line, key, strlen(key)) != 0)
            continue;
        line += strlen(key) + strspn(line + strlen(key), " \t");
        if (line[0] == '=') {
            free(value);
            value = plain_value(line + 1);
        }
    }
    return value;
}

static char *real_path(const char *base, const char *path)
{
    if (!path)
        return NULL;
    AUTO_FREE char *joined = path_absolute(base, path);
    AUTO_TRACE way = path_trace_short(joined);
    return way.error ? NULL : mem_take(&way.end);
}

static bool has_repository(const char *path)
{
    if (strcmp(path_name(path), ".git") == 0)
        return true;
    AUTO_FREE char *text = read_text(path, "config");
    if (!text)
        return errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
    return strcasestr(text, "repositoryformatversion") != NULL;
}

char *git_files_common(const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder), *common = path_parent(parent);
    return text_ends(parent, "/worktrees") && has_repository(common) ? mem_take(&common) : NULL;
}

bool git_files_is_worktree(const char *folder)
{
    AUTO_FREE char *common = git_files_common(folder);
    return common != NULL;
}

bool git_files_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode) &&
           (has_repository(path) || git_files_is_worktree(path));
}

char *git_files_follow(const char *pointer)
{
    static const char mark[] = "gitdir: ";
    AUTO_FREE char *line = read_line(NULL, pointer), *base = path_parent(pointer);
    AUTO_FREE char *folder =
        line && text_starts(line, mark) ? real_path(base, line + strlen(mark)) : NULL;
    return folder && git_files_is_folder(folder) ? mem_take(&folder) : NULL;
}

/* The top of the files that a git folder tracks. */
static char *work_tree(const char *folder)
{
    if (git_files_is_worktree(folder)) {
        AUTO_FREE char *pointer = read_line(folder, "gitdir");
        AUTO_FREE char *top = pointer ? path_parent(pointer) : NULL;
        return real_path(folder, top);
    }
    AUTO_FREE char *top = core_setting(folder, "worktree");
    return real_path(folder, top ? top : text_ends(folder, "/.git") ? ".." : NULL);
}

char *git_files_pointer_to(const char *folder)
{
    AUTO_FREE char *top = work_tree(folder);
    AUTO_FREE char *pointer = top ? path_absolute(top, ".git") : NULL;
    struct stat info;
    return pointer && stat(pointer, &info) == 0 && S_ISREG(info.st_mode) ? mem_take(&pointer)
                                                                         : NULL;
}

char *git_files_hooks_path(const char *folder)
{
    AUTO_FREE char *common = git_files_common(folder), *top = work_tree(folder);
    AUTO_FREE char *value = core_setting(common ? common : folder, "hooksPath");
    if (!value || !value[0])
        return NULL;
    AUTO_FREE char *path = text_starts(value, "~/") ? path_absolute(getenv("HOME"), value + 2)
                                                    : path_absolute(top ? top : folder, value);
    AUTO_TRACE way = path_trace_short(path);
    return mem_take(&way.end);
}
