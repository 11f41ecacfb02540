#include "guest/native/raw.h"

#include "sandbox/broker/requests.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define PROBED_FDS_MAX 65536

uint64_t raw_set_signal_mask(uint64_t mask)
{
    uint64_t before = 0;
    raw(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, RAW_SIGSET_SIZE);
    return before;
}

struct buf raw_buf(size_t max)
{
    long start = raw(SYS_mmap, NULL, max, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start < 0)
        return (struct buf){.overflowed = true};
    raw(SYS_madvise, start, max, MADV_NOHUGEPAGE);
    return (struct buf){.data = (char *)start, .capacity = max, .max = max - 1};
}

struct buf raw_scratch_buf(size_t max)
{
    struct buf buf = raw_buf(max);
    if (buf.data)
        raw(SYS_madvise, buf.data, buf.capacity, MADV_DONTFORK);
    return buf;
}

void raw_buf_free(struct buf *buf)
{
    if (buf->data)
        raw(SYS_munmap, buf->data, buf->capacity);
    *buf = (struct buf){0};
}

struct bytes raw_keep(struct buf *buf, const void *data, size_t len)
{
    size_t at = buf->len;
    if (buf_add(buf, data, len) < 0 || buf_add(buf, "", 1) < 0)
        return (struct bytes){0};
    return (struct bytes){buf->data + at, len};
}

void raw_close_at(const int *fd)
{
    if (*fd >= 0)
        raw(SYS_close, *fd);
}

int raw_open(const char *path, int flags)
{
    return (int)raw(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

int raw_stat(const char *path, struct stat *info)
{
    return (int)raw(SYS_newfstatat, AT_FDCWD, path, info, 0);
}

int raw_write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        long count = raw(SYS_write, fd, (const char *)data + done, len - done);
        if (count < 0)
            return (int)count;
        done += (size_t)count;
    }
    return 0;
}

/* The kernel reads the set before it looks at what is to be done with it. */
bool raw_is_readable(const void *address)
{
    uintptr_t word = (uintptr_t)address & ~(RAW_SIGSET_SIZE - 1);
    return word && raw(SYS_rt_sigprocmask, -1, word, NULL, RAW_SIGSET_SIZE) == -EINVAL;
}

size_t raw_page_size(void)
{
    return getauxval(AT_PAGESZ);
}

static int open_proc(const char *path)
{
    int fd = raw_open(path, O_RDONLY);
    if (fd != -EACCES)
        return fd;
    AUTO_RAW_FD named = raw_open(path, O_PATH);
    return named < 0 ? named : (int)raw(SYS_ioctl, named, BROKER_READ_PROC, O_CLOEXEC);
}

static int list_numbers(int folder, int but, void (*take)(void *, int), void *context)
{
    _Alignas(struct dirent64) char entries[4096];
    long len;
    while ((len = raw(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
        for (long at = 0; at < len;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the kernel wrote it
            at += entry->d_reclen;
            int number = (int)strtol(entry->d_name, NULL, 10);
            if (entry->d_name[0] != '.' && number != but)
                take(context, number);
        }
    }
    return (int)len;
}

int raw_each_number(const char *folder, void (*take)(void *context, int number), void *context)
{
    AUTO_RAW_FD fd = open_proc(folder);
    return fd < 0 ? fd : list_numbers(fd, -1, take, context);
}

/* With no /proc, or no descriptor left to list it with, each number is tried. */
int raw_each_descriptor(void (*take)(void *context, int number), void *context)
{
    AUTO_RAW_FD folder = open_proc("/proc/self/fd");
    if (folder >= 0)
        return list_numbers(folder, folder, take, context);
    struct rlimit limit = {0};
    raw(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    for (int fd = 0; fd < PROBED_FDS_MAX && (rlim_t)fd < limit.rlim_max; fd++)
        if (raw(SYS_fcntl, fd, F_GETFD) >= 0)
            take(context, fd);
    return 0;
}

int raw_each_line(const char *path, void (*take)(void *context, const char *line), void *context)
{
    /* A path in it may have four bytes for each of its own. */
    char text[5 * PATH_MAX];
    AUTO_RAW_FD fd = open_proc(path);
    if (fd < 0)
        return fd;
    size_t held = 0;
    long count;
    while ((count = raw(SYS_read, fd, text + held, sizeof text - held)) > 0) {
        char *line = text, *limit = text + held + count, *end;
        for (; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
            *end = '\0';
            take(context, line);
        }
        held = (size_t)(limit - line);
        memmove(text, line, held);
    }
    return held == sizeof text ? -EOVERFLOW : (int)count;
}

uint64_t raw_field(const char *line, const char *key, int base)
{
    const char *found = strstr(line, key);
    return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

int raw_fail(struct err *err, long code, const char *format, ...)
{
    char what[ERR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    /* strerror() looks for a translation, under a lock. */
    const char *cause = strerrordesc_np((int)-code);
    return err_set(err, (int)code, "%s: %s", what, cause ? cause : "unknown error");
}
