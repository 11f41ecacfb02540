/* Functions that go to /dev/shm or /tmp from inside the C library, where redirect.c
 * does not see them, and those that the broker makes behave a little differently. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int shim_shm_open(const char *name, int flags, mode_t mode) REPLACES(shm_open);
int shim_shm_unlink(const char *name) REPLACES(shm_unlink);
sem_t *shim_sem_open(const char *name, int flags, mode_t mode, unsigned value) REPLACES(sem_open);
int shim_sem_close(sem_t *semaphore) REPLACES(sem_close);
int shim_sem_unlink(const char *name) REPLACES(sem_unlink);
FILE *shim_tmpfile(void) REPLACES(tmpfile);
FILE *shim_tmpfile64(void) REPLACES(tmpfile64);
int shim_kill(pid_t pid, int signal) REPLACES(kill);
int shim_killpg(pid_t group, int signal) REPLACES(killpg);

/* The names are the C library's own, and the calls below are the redirected ones. */
static bool name_object(char path[PATH_MAX], const char *prefix, const char *name)
{
    name += strspn(name, "/");
    if (*name && !strchr(name, '/') &&
        snprintf(path, PATH_MAX, "/dev/shm/%s%s", prefix, name) < PATH_MAX)
        return true;
    errno = EINVAL;
    return false;
}

int shim_shm_open(const char *name, int flags, mode_t mode)
{
    char path[PATH_MAX];
    return name_object(path, "", name) ? open(path, flags | O_NOFOLLOW | O_CLOEXEC, mode) : -1;
}

int shim_shm_unlink(const char *name)
{
    char path[PATH_MAX];
    return name_object(path, "", name) ? unlink(path) : -1;
}

int shim_sem_unlink(const char *name)
{
    char path[PATH_MAX];
    return name_object(path, "sem.", name) ? unlink(path) : -1;
}

/* It gets its name only once it has its value. */
static int create_semaphore(const char *path, mode_t mode, unsigned value)
{
    char draft[] = "/dev/shm/sem.XXXXXX";
    sem_t initial = {0};
    int fd = sem_init(&initial, 1, value) < 0 ? -1 : mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -1;
    /* mkostemp() gave it 0600, which is what nearly every caller asks for. */
    bool made = write(fd, &initial, sizeof initial) == sizeof initial &&
                (mode == 0600 || fchmod(fd, mode & ACCESSPERMS) == 0) && link(draft, path) == 0;
    int cause = errno;
    unlink(draft);
    if (!made)
        close(fd);
    errno = cause;
    return made ? fd : -1;
}

sem_t *shim_sem_open(const char *name, int flags, mode_t mode, unsigned value)
{
    char path[PATH_MAX];
    if (!name_object(path, "sem.", name))
        return SEM_FAILED;
    int fd = flags & O_CREAT ? create_semaphore(path, mode, value) : -1;
    if (!(flags & O_CREAT) || (fd < 0 && errno == EEXIST && !(flags & O_EXCL)))
        fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return SEM_FAILED;
    void *mapped = mmap(NULL, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return mapped == MAP_FAILED ? SEM_FAILED : mapped;
}

int shim_sem_close(sem_t *semaphore)
{
    return munmap(semaphore, sizeof *semaphore);
}

FILE *shim_tmpfile(void)
{
    char path[] = "/tmp/tmpfXXXXXX";
    int fd = mkstemp(path);
    if (fd < 0)
        return NULL;
    unlink(path);
    FILE *file = fdopen(fd, "w+b");
    if (!file)
        close(fd);
    return file;
}

FILE *shim_tmpfile64(void)
{
    return shim_tmpfile();
}

/* A signal can interrupt the wait for the broker, and no program expects that of kill(). In
 * `kill $a $b`, the first child's end would do it. */
int shim_kill(pid_t pid, int signal)
{
    /* Spelled as 0, the caller's own group gets the signal from the kernel, and exactly once. */
    if (pid < -1 && pid == -getpgrp())
        pid = 0;
    return (int)TEMP_FAILURE_RETRY(syscall(SYS_kill, pid, signal));
}

int shim_killpg(pid_t group, int signal)
{
    if (group >= 0)
        return shim_kill(-group, signal);
    errno = EINVAL;
    return -1;
}
