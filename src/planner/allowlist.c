#include "planner/allowlist.h"

#include "base/fd.h"
#include "base/path.h"
#include "planner/guest_files.h"
#include "planner/multicall.h"
#include "sandbox/loader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Scripts may name scripts as their interpreters, as deep as the kernel follows them. */
#define INTERPRETERS_MAX 5

struct allowlist {
    const struct view *view;
    const struct interpreter *interpreter;
    const char *path;
    struct strlist programs;
    struct strlist loaders;
    struct strlist commands; /* the paths by which programs were found, but for Python */
};

static bool is_one_of(const char *name, const char *const names[2])
{
    return strcmp(name, names[0]) == 0 || strcmp(name, names[1]) == 0;
}

static bool is_script(const char *path)
{
    char start[3];
    return fd_read_text_at(AT_FDCWD, path, start, sizeof start) == 2 && strcmp(start, "#!") == 0;
}

static void allow(struct allowlist *list, const char *command, int depth);

/* A script needs the program on its first line, and with `env`, the one after it. */
static void allow_script_interpreter(struct allowlist *list, const char *script, int depth)
{
    char line[256], *rest;
    if (fd_read_text_at(AT_FDCWD, script, line, sizeof line) < 2 || strncmp(line, "#!", 2) != 0)
        return;
    line[strcspn(line, "\r\n")] = '\0';
    const char *word = strtok_r(line + 2, " \t", &rest);
    if (!word)
        return;
    allow(list, word, depth + 1);
    if (strcmp(path_name(word), "env") != 0)
        return;
    while ((word = strtok_r(NULL, " \t", &rest)) && word[0] == '-')
        continue;
    if (word)
        allow(list, word, depth + 1);
}

static void allow_file(struct allowlist *list, const char *path, int depth)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    struct stat info;
    /* Only what a run can read anyway; and a folder would allow all that is in it. */
    if (!real || !view_shows(list->view, real) || stat(real, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    strlist_add_unique(&list->programs, real);
    AUTO_FREE char *loader = loader_of(real);
    AUTO_FREE char *real_loader = loader ? realpath(loader, NULL) : NULL;
    if (real_loader && view_shows(list->view, real_loader))
        strlist_add_unique(&list->loaders, real_loader);
    allow_script_interpreter(list, real, depth);
}

static void allow(struct allowlist *list, const char *command, int depth)
{
    if (depth > INTERPRETERS_MAX)
        return;
    const struct interpreter *python = list->interpreter;
    if (python && is_one_of(command, guest_pip_names)) {
        for (size_t i = 0; i < COUNT_OF(guest_pip_names); i++)
            strlist_push(&list->programs, mem_printf(VIEW_BIN "/%s", guest_pip_names[i]));
        allow_file(list, python->executable, depth);
        if (!guest_files_fits_shebang(python->executable))
            allow_file(list, "/bin/sh", depth);
    } else if (python && is_one_of(command, guest_python_names)) {
        allow_file(list, python->executable, depth);
    } else {
        AUTO_FREE char *found =
            command[0] == '/' ? mem_strdup(command) : path_search(command, list->path);
        allow_file(list, found, depth);
        if (found && !is_script(found))
            strlist_add_unique(&list->commands, found);
    }
}

char *allowlist_add(struct plan *zone, const struct view *view, const struct policy *policy,
                    const struct interpreter *interpreter, const char *path)
{
    struct allowlist list = {view, interpreter, path};
    for (size_t i = 0; i < policy->allowed_commands.count; i++)
        allow(&list, policy->allowed_commands.items[i], 0);
    for (size_t i = 0; i < list.loaders.count; i++)
        plan_add(zone, GRANT_LOADER, list.loaders.items[i]);
    for (size_t i = 0; i < list.programs.count; i++)
        plan_add(zone, GRANT_EXECUTE, list.programs.items[i]);
    strlist_free(&list.programs);
    strlist_free(&list.loaders);
    char *warning = multicall_find(&list.commands, path);
    strlist_free(&list.commands);
    return warning;
}
