#include "changeset/patch.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "changeset/names.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SCRATCH "scratch"
/* Not PATH, which may name a folder that some run could write. */
#define GIT_FOLDERS "/usr/bin:/usr/local/bin:/bin:/run/current-system/sw/bin"
#define PATIENCE_MS 120000
#define CONTENT_MAX (512 * MIB)

static const char configuration[] = "[core]\nbare = true\nfsync = none\n"
                                    "[pack]\ncompression = 0\n[fastimport]\nunpackLimit = 0\n";

static int refuse_size(struct err *err)
{
    return err_refuse(err, ERR_TOO_LARGE,
                      "the diff is larger than 64MiB, or is of larger files; name fewer paths");
}

static bool has_content(const struct file_state *state)
{
    return S_ISREG(state->mode) || S_ISLNK(state->mode);
}

static int write_file(int stream, const struct kept_set *set, const struct change *change,
                      bool is_after, struct err *err)
{
    const struct file_state *state = is_after ? &change->after : &change->before;
    AUTO_BUF content = buf_with_max(PATCH_MAX);
    int rc = file_read(is_after ? set->tree_fd : set->folder_fd, change->path, state, is_after,
                       &content);
    if (rc == -EMSGSIZE)
        return refuse_size(err);
    if (is_after && rc == -ESTALE)
        return file_refuse_unsteady(change->path, err);
    if (rc < 0)
        return err_set(err, rc, "read %s: %s", change->path, strerror(-rc));
    const char *mode = S_ISLNK(state->mode)    ? "120000"
                       : state->mode & S_IXUSR ? "100755"
                                               : "100644";
    AUTO_BUF head = buf_with_max(5 * (size_t)PATH_MAX);
    buf_printf(&head, "M %s inline ", mode);
    name_add_quoted(&head, change->path);
    buf_printf(&head, "\ndata %zu\n", content.len);
    if (fd_write_all(stream, head.data, head.len) < 0 ||
        fd_write_all(stream, content.data, content.len) < 0)
        return err_sys(err, "prepare the diff");
    return lseek(stream, 0, SEEK_CUR) > (off_t)CONTENT_MAX ? refuse_size(err) : 0;
}

/* In the language of git-fast-import(1). */
static int write_commit(int stream, const struct kept_set *set, const struct pending *pending,
                        bool is_after, struct err *err)
{
    AUTO_FREE char *head =
        mem_printf("commit refs/%s\ncommitter <> 0 +0000\ndata 0\n", is_after ? "after" : "before");
    int rc = fd_write_all(stream, head, strlen(head)) < 0 ? err_sys(err, "prepare the diff") : 0;
    for (size_t i = 0; rc == 0 && i < pending->count; i++) {
        const struct change *change = &pending->changes[i];
        if (change->is_chosen && !change->withheld &&
            has_content(is_after ? &change->after : &change->before))
            rc = write_file(stream, set, change, is_after, err);
    }
    return rc;
}

/* Like posix_spawn(), it returns a positive errno. */
static int spawn(pid_t *pid, int repository, char *const *argv, int input, int output)
{
    static char *const environment[] = {"GIT_DIR=.", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
                                        "LC_ALL=C", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addfchdir_np(&actions, repository);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "errors",
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
    int error = posix_spawn(pid, argv[0], &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int collect(int fd, struct buf *output, struct err *err)
{
    for (uint64_t start = clock_ms(), spent; (spent = clock_ms() - start) < PATIENCE_MS;) {
        if (poll(&(struct pollfd){fd, POLLIN}, 1, (int)(PATIENCE_MS - spent)) <= 0)
            continue;
        char chunk[65536];
        ssize_t len = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (len <= 0)
            return len < 0 ? err_sys(err, "read git's diff") : 0;
        if (buf_add(output, chunk, (size_t)len) < 0)
            return refuse_size(err);
    }
    return err_refuse(err, ERR_TOO_LARGE, "the diff takes over two minutes; name fewer paths");
}

static int run_git(int repository, char *const *argv, int input, struct buf *output,
                   struct err *err)
{
    int ends[2], status = -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(err, "start git");
    AUTO_FD from_git = ends[0];
    pid_t pid;
    errno = spawn(&pid, repository, argv, input, ends[1]);
    fd_close(&ends[1]);
    if (errno)
        return err_sys(err, "start %s", argv[0]);
    int rc = collect(from_git, output, err);
    if (rc < 0)
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (rc < 0 || status == 0)
        return rc;
    char errors[256];
    fd_read_text_at(repository, "errors", errors, sizeof errors);
    return err_set(err, -EIO, "git %s failed: %.*s", argv[1], (int)strcspn(errors, "\n"), errors);
}

static int add_file(int folder, const char *name, const char *text)
{
    AUTO_FD fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

static int make_repository(int set_fd, struct err *err)
{
    AUTO_FD fd = mkdirat(set_fd, SCRATCH, 0700) < 0
                     ? -1
                     : openat(set_fd, SCRATCH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || mkdirat(fd, "objects", 0700) < 0 || mkdirat(fd, "refs", 0700) < 0 ||
        add_file(fd, "HEAD", "ref: refs/heads/none\n") < 0 ||
        add_file(fd, "config", configuration) < 0)
        return err_sys(err, "prepare the diff");
    return fd_take(&fd);
}

static int compare(char *git, const struct kept_set *set, const struct pending *pending,
                   struct buf *patch, struct err *err)
{
    AUTO_FD repository = make_repository(set->fd, err);
    if (repository < 0)
        return repository;
    AUTO_FD stream = openat(repository, "stream", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int rc = stream < 0 ? err_sys(err, "prepare the diff") : 0;
    if (rc < 0 || (rc = write_commit(stream, set, pending, false, err)) < 0 ||
        (rc = write_commit(stream, set, pending, true, err)) < 0)
        return rc;
    lseek(stream, 0, SEEK_SET);
    char *import[] = {git, "fast-import", "--quiet", "--depth=0", NULL};
    char *diff[] = {git,           "diff-tree",  "--patch", "--binary", "--no-renames",
                    "refs/before", "refs/after", "--",      NULL};
    rc = run_git(repository, import, stream, patch, err);
    return rc < 0 ? rc : run_git(repository, diff, stream, patch, err);
}

int patch_make(const struct kept_set *set, const struct pending *pending, struct buf *patch,
               struct err *err)
{
    AUTO_FREE char *git = path_search("git", GIT_FOLDERS);
    if (!git)
        return err_set(err, -ENOENT, "a diff needs git, in /usr/bin or /usr/local/bin; install it");
    fd_remove_tree(set->fd, SCRATCH);
    int rc = compare(git, set, pending, patch, err);
    fd_remove_tree(set->fd, SCRATCH);
    return rc;
}
