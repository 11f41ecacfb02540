#include "egress/helper.h"

#include "base/asset.h"
#include "base/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

static int copy_tls_program(void)
{
    const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    AUTO_FD fd = memfd_create("fumehood-tls", flags | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) /* before Linux 6.3 */
        fd = memfd_create("fumehood-tls", flags);
    if (fd < 0)
        return -errno;
    struct bytes program = asset_find("tls/program");
    int rc = fd_write_all(fd, program.data, program.len);
    if (rc == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        rc = -errno;
    return rc < 0 ? rc : fd_take(&fd);
}

/* One copy serves for the life of this process, and all its helpers share its pages. */
static int tls_program(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int kept = -1;
    pthread_mutex_lock(&lock);
    if (kept < 0)
        kept = copy_tls_program();
    int fd = kept;
    pthread_mutex_unlock(&lock);
    return fd;
}

/* Like posix_spawn(), it returns a positive errno. */
static int list_actions(posix_spawn_file_actions_t *actions, const struct helper_order *order)
{
    int error = 0;
    for (size_t i = 0; i < order->fd_count && !error; i++)
        if (order->fds[i] >= 0) /* onto itself: this clears close-on-exec */
            error = posix_spawn_file_actions_adddup2(actions, order->fds[i], order->fds[i]);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO && !error; fd++)
        error = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
    return error;
}

static int spawn(const char *path, const struct helper_order *order, pid_t *pid)
{
    char numbers[HELPER_FDS_MAX][16];
    char *argv[HELPER_FDS_MAX + 2] = {(char *)order->role};
    char *no_environment[] = {NULL};
    for (size_t i = 0; i < order->fd_count && i < HELPER_FDS_MAX; i++)
        snprintf(argv[1 + i] = numbers[i], sizeof numbers[i], "%d", order->fds[i]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int error = list_actions(&actions, order);
    if (!error)
        error = posix_spawn(pid, path, &actions, &attributes, argv, no_environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int helper_spawn(const struct helper_order *order, pid_t *pid, struct err *err)
{
    char path[32] = "/proc/self/exe";
    if (order->tls) {
        int program = tls_program();
        if (program < 0)
            return err_set(err, program, "put the program for TLS in memory: %s%s",
                           strerror(-program),
                           program == -EACCES ? "; vm.memfd_noexec must be below 2" : "");
        snprintf(path, sizeof path, "/proc/self/fd/%d", program);
    }
    int error = spawn(path, order, pid);
    return error ? err_set(err, -error, "start %s: %s", order->role, strerror(error)) : 0;
}
