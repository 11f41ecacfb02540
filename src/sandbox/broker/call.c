/* The caller's memory and descriptors, through /proc: containers forbid the direct calls. */
#include "sandbox/broker/call.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int open_caller(struct call *call)
{
    char name[16];
    snprintf(name, sizeof name, "%d", call->thread);
    AUTO_FD proc = openat(call->config->tree->proc_fd, name, O_PATH | O_CLOEXEC);
    /* If the call still waits, its pid has not passed to another process. */
    if (proc < 0 || ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
        return -errno;
    return fd_take(&proc);
}

int call_open(struct call *call, const char *name, int flags)
{
    if (call->proc < 0)
        call->proc = open_caller(call);
    if (call->proc < 0)
        return call->proc;
    int fd = openat(call->proc, name, flags | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Stops short at the first page that is not mapped. */
static ssize_t read_some(struct call *call, uint64_t address, void *into, size_t size)
{
    AUTO_FD memory = call_open(call, "mem", O_RDONLY);
    if (memory < 0)
        return memory;
    ssize_t len = pread(memory, into, size, (off_t)address);
    return len < 0 ? -EFAULT : len;
}

int call_read(struct call *call, uint64_t address, void *into, size_t size)
{
    ssize_t len = read_some(call, address, into, size);
    return len < 0 ? (int)len : (size_t)len == size ? 0 : -EFAULT;
}

int call_read_text(struct call *call, uint64_t address, char *into, size_t size)
{
    ssize_t len = read_some(call, address, into, size);
    if (len < 0)
        return (int)len;
    if (memchr(into, '\0', (size_t)len))
        return 0;
    return (size_t)len == size ? -ENAMETOOLONG : -EFAULT;
}

int call_write(struct call *call, uint64_t address, const void *data, size_t size)
{
    AUTO_FD memory = call_open(call, "mem", O_WRONLY);
    if (memory < 0)
        return memory;
    return pwrite(memory, data, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

static long read_field(struct call *call, const char *name, const char *key, int base)
{
    char text[1024], start[32];
    AUTO_FD file = call_open(call, name, O_RDONLY);
    if (file < 0)
        return file;
    fd_read_text(file, text, sizeof text);
    /* The kernel escapes a newline in the process's name, so no line can be forged. */
    int len = snprintf(start, sizeof start, "\n%s:", key);
    const char *line = strstr(text, start);
    long value = line ? strtol(line + len, NULL, base) : -1;
    return value < 0 ? -ESRCH : value;
}

long call_status(struct call *call, const char *key, int base)
{
    return read_field(call, "status", key, base);
}

long call_fd_info(struct call *call, int their_fd, const char *key, int base)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", their_fd);
    long value = read_field(call, name, key, base);
    return value == -ENOENT ? -EBADF : value;
}

static int add_fd(struct call *call, struct seccomp_notif_addfd request, bool close_on_exec)
{
    request.id = call->id;
    request.newfd_flags = close_on_exec ? O_CLOEXEC : 0;
    int their_fd = ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
    return their_fd < 0 ? -errno : their_fd;
}

int call_give_fd(struct call *call, int fd, bool close_on_exec)
{
    return add_fd(call, (struct seccomp_notif_addfd){.srcfd = fd}, close_on_exec);
}

int call_replace_fd(struct call *call, int fd, int their_fd, bool close_on_exec)
{
    struct seccomp_notif_addfd request = {
        .flags = SECCOMP_ADDFD_FLAG_SETFD, .srcfd = fd, .newfd = their_fd};
    return add_fd(call, request, close_on_exec);
}

int call_put_socket(struct call *call, int ours, int their_fd, long their_flags)
{
    if (fcntl(ours, F_SETFL, their_flags & O_NONBLOCK) < 0)
        return -errno;
    int rc = call_replace_fd(call, ours, their_fd, their_flags & O_CLOEXEC);
    return rc < 0 ? rc : 0;
}

int call_replace_socket(struct call *call, int ours)
{
    int their_fd = (int)call->args[0];
    long flags = call_fd_info(call, their_fd, "flags", 8);
    return flags < 0 ? (int)flags : call_put_socket(call, ours, their_fd, flags);
}

void call_answer(const struct call *call, long result)
{
    struct seccomp_notif_resp response = {.id = call->id};
    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = (int)result;
    else
        response.val = result;
    /* This fails only when the caller no longer waits. */
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void call_report(struct call *call, const char *kind, const char *target)
{
    const struct broker_config *config = call->config;
    if (config->denied)
        config->denied(config->context, kind, target);
}
