#include "planner/guest_files.h"

#include "base/asset.h"
#include "base/fd.h"
#include "base/path.h"
#include "planner/packages.h"
#include "sandbox/loader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Scripts may name scripts as their interpreters, as deep as the kernel follows them. */
#define INTERPRETERS_MAX 5

static const char *const python_names[] = {"python", "python3"};
static const char *const pip_names[] = {"pip", "pip3"};

static void add_asset(struct plan *zone, const char *path, const char *name)
{
    struct bytes content = asset_find(name);
    if (content.data)
        plan_add_grant(zone, &(struct grant){GRANT_FILE, path, content, .lent = true});
}

/* A #! line ends at a space, and at 255 bytes. */
static bool fits_shebang(const char *path)
{
    return !strpbrk(path, " \t\n") && strlen(path) < 250;
}

static void add_command(struct plan *zone, enum grant_kind kind, const char *name, const char *data)
{
    AUTO_FREE char *path = mem_printf(VIEW_BIN "/%s", name);
    plan_add_data(zone, kind, path, bytes_of(data));
}

void guest_files_add(struct plan *zone, const struct interpreter *interpreter)
{
    if (zone->settings.level == LEVEL_LANDLOCK)
        add_asset(zone, VIEW_SHIM, "guest/shim.so");
    if (!interpreter)
        return;
    plan_add_grant(zone, &(struct grant){GRANT_FILE, VIEW_BOOT, interpreter->bundle, .lent = true});
    add_asset(zone, VIEW_NATIVE, "guest/_fumehood.so");
    add_asset(zone, VIEW_SITE "/sitecustomize.py", PACKAGES_HOOK_ASSET);

    const char *python = interpreter->executable;
    AUTO_FREE char *pip =
        fits_shebang(python)
            ? mem_printf("#!%s\nimport runpy, sys\ndel sys.path[0]\n"
                         "runpy.run_module('pip', run_name='__main__', alter_sys=True)\n",
                         python)
            : mem_strdup("#!/bin/sh\nexec python3 -m pip \"$@\"\n");
    for (size_t i = 0; i < COUNT_OF(pip_names); i++)
        add_command(zone, GRANT_FILE, pip_names[i], pip);
    /* A venv has both names already, and a link from elsewhere would lead out of it. */
    for (size_t i = 0; !interpreter->is_venv && i < COUNT_OF(python_names); i++)
        add_command(zone, GRANT_LINK, python_names[i], python);
}

struct allowlist {
    const struct view *view;
    const struct interpreter *interpreter;
    const char *path;
    struct strlist programs;
    struct strlist loaders;
};

static bool is_one_of(const char *name, const char *const names[2])
{
    return strcmp(name, names[0]) == 0 || strcmp(name, names[1]) == 0;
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
    if (python && is_one_of(command, pip_names)) {
        for (size_t i = 0; i < COUNT_OF(pip_names); i++)
            strlist_push(&list->programs, mem_printf(VIEW_BIN "/%s", pip_names[i]));
        allow_file(list, python->executable, depth);
        if (!fits_shebang(python->executable))
            allow_file(list, "/bin/sh", depth);
    } else if (python && is_one_of(command, python_names)) {
        allow_file(list, python->executable, depth);
    } else {
        AUTO_FREE char *found =
            command[0] == '/' ? mem_strdup(command) : path_search(command, list->path);
        allow_file(list, found, depth);
    }
}

void guest_files_add_allowlist(struct plan *zone, const struct view *view,
                               const struct policy *policy, const struct interpreter *interpreter,
                               const char *path)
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
}
