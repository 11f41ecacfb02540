#include "planner/launcher.h"

#include "base/path.h"
#include "planner/host_writes.h"

#include <string.h>
#include <sys/stat.h>

static void list_folders(struct strlist *folders)
{
    AUTO_FREE char *list =
        mem_strdup(getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin");
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));)
        if (folder[0] == '/')
            strlist_push(folders, path_absolute(NULL, folder));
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
        return err_set(err, -EPERM,
                       "%s is on PATH, where a run could have put it; remove it, or if it is "
                       "yours, set `python` to its path",
                       found);
    if (!found && activated && host_writes_decides(changeable, folder))
        return err_set(err, -EPERM,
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
    if (stat(python, &info) < 0) {
        err_sys(err, "the interpreter %s", python);
        return -ENOENT;
    }
    if (!S_ISREG(info.st_mode) || !(info.st_mode & 0111))
        return err_set(err, -ENOENT, "the interpreter %s is not a program", python);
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
    return rc == -ENOENT ? err_set(err, rc, "the interpreter %s is not on PATH", name) : rc;
}

char *launcher_search_path(const struct strlist *changeable)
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
