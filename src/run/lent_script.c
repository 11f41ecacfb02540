#include "run/lent_script.h"

#include "base/codec.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PART_MAX 100

struct lent_script {
    int folder;
    int file;
    char *path;
    struct plan_settings settings;
};

static int bounded(const char *text, size_t len)
{
    return (int)(len > PART_MAX ? PART_MAX - text_partial_tail(text, PART_MAX) : len);
}

/* The extension stays, since Node goes by it, and the rest can be a module's name. */
static char *unique_name(const char *name, bool hidden)
{
    char random[CODEC_UUID_SIZE];
    codec_uuid(random);
    const char *dot = strrchr(name, '.'), *extension = dot ? dot + 1 : "script";
    return mem_printf("%s%.*s_fh%.8s.%.*s", hidden ? "." : "",
                      bounded(name, dot ? (size_t)(dot - name) : strlen(name)), name, random,
                      bounded(extension, strlen(extension)), extension);
}

static int create(struct lent_script *script, const struct workspace *workspace, const char *name,
                  bool hidden)
{
    AUTO_FREE char *wanted = path_absolute(workspace->path, name);
    AUTO_FREE char *parent = path_parent(wanted);
    if (workspace->guarded && path_holder(workspace->guarded, workspace->path))
        return -EROFS;
    if (!workspace->guarded || !path_holder(workspace->guarded, parent))
        script->folder = workspace_open_parent(workspace, name, NULL);
    bool beside = script->folder >= 0;
    if (!beside && (script->folder = workspace_open_parent(workspace, path_name(name), NULL)) < 0)
        return script->folder;
    AUTO_FREE char *unique = unique_name(path_name(name), hidden);
    script->path = path_absolute(beside ? parent : workspace->path, unique);
    script->file = openat(script->folder, unique, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                          0666 & ~workspace->settings->umask);
    if (script->file < 0)
        return -errno;
    /* On a file system with no locks, other runs list the file; that is no reason to fail. */
    fcntl(script->file, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1});
    return 0;
}

int lent_script_place(const struct workspace *workspace, const char *name, bool hidden,
                      struct bytes code, struct lent_script **out)
{
    struct lent_script *script = mem_alloc(sizeof *script);
    *script = (struct lent_script){-1, -1, .settings = *workspace->settings};
    int rc = workspace_act_as_run(workspace->settings, true);
    if (rc == 0)
        rc = create(script, workspace, name, hidden);
    workspace_act_as_run(workspace->settings, false);
    if (rc == 0)
        rc = fd_write_all(script->file, code.data, code.len);
    if (rc < 0)
        lent_script_take_back(script);
    else
        *out = script;
    return rc;
}

const char *lent_script_path(const struct lent_script *script)
{
    return script->path;
}

void lent_script_take_back(struct lent_script *script)
{
    if (!script)
        return;
    if (script->file >= 0 && workspace_act_as_run(&script->settings, true) == 0)
        unlinkat(script->folder, path_name(script->path), 0);
    workspace_act_as_run(&script->settings, false);
    fd_close_each((int[]){script->file, script->folder}, 2);
    free(script->path);
    free(script);
}

bool lent_script_is_at(const struct workspace *workspace, const char *path)
{
    if (!strstr(path, "_fh") || fnmatch(LENT_SCRIPT_PATTERN, path_name(path), 0) != 0)
        return false;
    AUTO_FD fd = workspace_open(workspace, path, O_RDONLY);
    if (fd < 0)
        return fd == -ENOENT;
    /* It is locked before it has content, and loses its name before its lock. */
    struct stat before, after;
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    return fstat(fd, &before) == 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 &&
           fstat(fd, &after) == 0 && (!before.st_size || lock.l_type != F_UNLCK || !after.st_nlink);
}
