#include "planner/multicall.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

struct program {
    const char *name;
    char *real;
    struct stat info;
};

struct programs {
    struct program *items;
    size_t count;
    bool has_hard_links;
};

static char *without_version(const char *name)
{
    size_t len = strlen(name);
    while (len > 1 && strchr("0123456789.-", name[len - 1]))
        len--;
    return mem_copy(name, len);
}

/* One tool often has several names: perl5.36, dash for sh, rbash, nodejs, git-upload-pack. */
static bool are_alike(const char *first, const char *second)
{
    AUTO_FREE char *a = without_version(first), *b = without_version(second);
    const char *longer = strlen(a) > strlen(b) ? a : b, *shorter = longer == a ? b : a;
    const char *at = strstr(longer, shorter);
    if (!at)
        return false;
    bool is_word = (at == longer || at[-1] == '-') && strchr("-.", at[strlen(shorter)]);
    return is_word || strlen(longer) - strlen(shorter) <= 2;
}

static bool is_called(const struct program *program, const char *name)
{
    const char *own = path_name(program->real);
    return are_alike(program->name, name) ||
           (are_alike(program->name, own) && are_alike(own, name));
}

/* The allowed command that this file is, if its name is that of none. */
static const char *allowed_as(const struct programs *programs, const struct stat *file,
                              const char *name)
{
    const char *allowed = NULL;
    for (size_t i = 0; i < programs->count; i++) {
        const struct program *program = &programs->items[i];
        if (program->info.st_dev != file->st_dev || program->info.st_ino != file->st_ino)
            continue;
        if (is_called(program, name))
            return NULL;
        allowed = allowed ? allowed : program->name;
    }
    return allowed;
}

static char *describe(const char *allowed, const char *other)
{
    return mem_printf("allowed_commands: %s is the same file as %s, so a run can use that too, and "
                      "any other command that the file holds",
                      allowed, other);
}

static char *search_folder(const struct programs *programs, const char *folder)
{
    AUTO_DIR dir = fd_open_dir(AT_FDCWD, folder);
    if (!dir && errno != EACCES && errno != ENOTDIR)
        return mem_printf("allowed_commands: %s can't be listed (%s), so an allowed program may "
                          "be other commands too",
                          folder, strerror(errno));
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        struct stat info;
        if ((entry->d_type == DT_REG && !programs->has_hard_links) ||
            fstatat(dirfd(dir), entry->d_name, &info, 0) < 0)
            continue;
        const char *allowed = allowed_as(programs, &info, entry->d_name);
        if (allowed)
            return describe(allowed, entry->d_name);
    }
    return NULL;
}

static char *search(const struct programs *programs, const char *search_path)
{
    AUTO_STRLIST folders = {0};
    AUTO_FREE char *list = mem_strdup(search_path);
    for (char *rest = list, *folder; programs->count && (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *real = realpath(folder, NULL);
        if (real)
            strlist_add_unique(&folders, real);
    }
    for (size_t i = 0; i < programs->count; i++) {
        const struct program *program = &programs->items[i];
        const char *allowed = allowed_as(programs, &program->info, path_name(program->real));
        if (allowed)
            return describe(allowed, path_name(program->real));
        AUTO_FREE char *folder = path_parent(program->real);
        strlist_add_unique(&folders, folder);
    }
    char *found = NULL;
    for (size_t i = 0; !found && i < folders.count; i++)
        found = search_folder(programs, folders.items[i]);
    return found;
}

char *multicall_find(const struct strlist *commands, const char *search_path)
{
    struct programs programs = {mem_resize(NULL, commands->count + 1, sizeof *programs.items)};
    for (size_t i = 0; i < commands->count; i++) {
        struct program program = {path_name(commands->items[i])};
        if (stat(commands->items[i], &program.info) < 0 || !S_ISREG(program.info.st_mode) ||
            !(program.real = realpath(commands->items[i], NULL)))
            continue;
        programs.has_hard_links |= program.info.st_nlink > 1;
        programs.items[programs.count++] = program;
    }
    char *found = search(&programs, search_path);
    for (size_t i = 0; i < programs.count; i++)
        free(programs.items[i].real);
    free(programs.items);
    return found;
}
