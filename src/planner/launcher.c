#include "planner/launcher.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/host_writes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What shims choose an interpreter by. Starting one takes longer than a whole run, so its answer
 * is kept for as long as these stay the same. */
static const char *const shim_variables[] = {"PYENV_", "ASDF_", "MISE_", "XDG_"};
static const char *const shim_files[] = {".python-version", ".tool-versions", "mise.toml",
                                         ".mise.toml"};

/* The caller's mistake, with an errno that says which. */
#define REFUSE(err, code, ...) (err_refuse(err, ERR_INVALID, __VA_ARGS__), (code))

static void list_folders(struct strlist *folders)
{
    path_list_folders(getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin", folders);
}

/* The user chose such an environment, and it is guarded from the first run on. */
static bool is_activated(const char *folder)
{
    static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *prefix = getenv(variables[i]);
        AUTO_FREE char *bin = prefix && prefix[0] == '/' ? path_absolute(prefix, "bin") : NULL;
        if (bin && strcmp(bin, folder) == 0)
            return true;
    }
    return false;
}

/* `*out` is NULL if the folder has no such program. */
static int search_folder(const char *folder, const char *name, const struct strlist *changeable,
                         char **out, struct err *err)
{
    AUTO_FREE char *found = path_search(name, folder);
    bool activated = is_activated(folder);
    if (found && !activated && host_writes_decides(changeable, found))
        return REFUSE(err, -EPERM,
                      "%s is on PATH, where a run could have put it; remove it, or if it is "
                      "yours, set `python` to its path",
                      found);
    if (!found && activated && host_writes_decides(changeable, folder))
        return REFUSE(err, -EPERM,
                      "the activated environment has no %s, and a run could put one in %s; set "
                      "`python` to the interpreter's path",
                      name, folder);
    *out = mem_take(&found);
    return 0;
}

static int search(const char *name, const struct strlist *changeable, char **out, struct err *err)
{
    AUTO_STRLIST folders = {0};
    list_folders(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        int rc = search_folder(folders.items[i], name, changeable, out, err);
        if (rc < 0 || *out)
            return rc;
    }
    return -ENOENT;
}

static int check_path(const char *python, char **out, struct err *err)
{
    struct stat info;
    if (stat(python, &info) < 0)
        return errno == ENOMEM || errno == EIO
                   ? err_sys(err, "the interpreter %s", python)
                   : REFUSE(err, -ENOENT, "the interpreter %s: %s", python, strerror(errno));
    if (!S_ISREG(info.st_mode) || !(info.st_mode & 0111))
        return REFUSE(err, -ENOENT, "the interpreter %s is not a program", python);
    *out = path_absolute(NULL, python);
    return 0;
}

int launcher_locate(const char *python, const struct strlist *changeable, char **out,
                    struct err *err)
{
    if (python && strchr(python, '/'))
        return check_path(python, out, err);
    const char *name = python ? python : "python3";
    int rc = search(name, changeable, out, err);
    if (rc == -ENOENT && !python)
        rc = search("python", changeable, out, err);
    return rc == -ENOENT ? REFUSE(err, rc, "the interpreter %s is not on PATH", name) : rc;
}

char *launcher_safe_path(const struct strlist *changeable)
{
    AUTO_STRLIST folders = {0};
    AUTO_STRLIST kept = {0};
    list_folders(&folders);
    for (size_t i = 0; i < folders.count; i++)
        if (!host_writes_decides(changeable, folders.items[i]))
            strlist_add(&kept, folders.items[i]);
    /* An empty list would mean the current folder. */
    return kept.count ? strlist_join(&kept, ":") : mem_strdup("/usr/bin:/bin");
}

static int note_choice(const char *folder, const char *name, const struct strlist *changeable,
                       struct buf *key, struct err *err)
{
    char text[1024];
    AUTO_FREE char *path = mem_printf("%s/%s", folder, name);
    ssize_t len = fd_read_text_at(AT_FDCWD, path, text, sizeof text);
    if (len == -EMFILE || len == -ENFILE || len == -ENOMEM)
        return err_sys(err, "read %s", path);
    /* Shims pass over what is not a regular file. */
    if (len == 0 || len == -ENOENT || len == -EISDIR || len == -ESPIPE)
        return 0;
    buf_printf(key, "%s:%s\n", path, text);
    bool names_versions =
        (size_t)len < sizeof text - 1 && strlen(text) == (size_t)len && !strpbrk(text, "/:\\{");
    if (!names_versions && host_writes_decides(changeable, path))
        return REFUSE(err, -EPERM,
                      "%s chooses the interpreter by its path, and a run could have written it; "
                      "set `python` to the interpreter itself",
                      path);
    return 0;
}

int launcher_prepare(const char *launcher, const struct strlist *changeable, struct strlist *env,
                     struct buf *key, struct err *err)
{
    char start[3];
    if (fd_read_text_at(AT_FDCWD, launcher, start, sizeof start) != 2 || strcmp(start, "#!") != 0)
        return 0;
    AUTO_FREE char *folders = launcher_safe_path(changeable), *shims = path_parent(launcher);
    strlist_set(env, "PATH", folders);
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(shim_variables); i++)
            if (text_starts(*variable, shim_variables[i]))
                strlist_add(env, *variable);

    int rc = note_choice(shims, "../version", changeable, key, err);
    if (rc == 0 && getenv("HOME"))
        rc = note_choice(getenv("HOME"), ".tool-versions", changeable, key, err);
    AUTO_FREE char *folder = getcwd(NULL, 0);
    for (char *slash = folder; slash && (slash = strrchr(folder, '/')); *slash = '\0')
        for (size_t i = 0; rc == 0 && i < COUNT_OF(shim_files); i++)
            rc = note_choice(folder, shim_files[i], changeable, key, err);
    return rc;
}
