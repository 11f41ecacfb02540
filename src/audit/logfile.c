#include "audit/logfile.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESERVE_STEP (64 * KIB)

struct logfile {
    char *path;
    int fd;
    struct log_end end;
    uint64_t reserved; /* the file has blocks up to here */
};

char *logfile_resolve(const char *path)
{
    char byte;
    char *real = readlink(path, &byte, 1) > 0 ? realpath(path, NULL) : NULL;
    return real ? real : mem_strdup(path);
}

char *logfile_folder(const char *path)
{
    return mem_printf("%s.d", path);
}

static bool is_rotation_suffix(const char *suffix)
{
    /* logrotate makes a ".backup" of a log that we created between its rename and its create. */
    static const char *const endings[] = {"", "gz", "zst", "xz", "bz2", "backup"};
    if ((suffix[0] != '.' && suffix[0] != '-') || suffix[1] < '0' || suffix[1] > '9')
        return false;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (strcmp(suffix + strspn(suffix, "0123456789.-_"), endings[i]) == 0)
            return true;
    return false;
}

char *logfile_stem(const char *path)
{
    const char *name = path_name(path), *end = name;
    while (*end && (end == name || !is_rotation_suffix(end)))
        end++;
    return mem_copy(path, (size_t)(end - path));
}

void logfile_add_rotated(const char *path, struct strlist *paths)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_DIR dir = opendir(parent);
    const char *name = path_name(path);
    size_t len = strlen(name);
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        const char *suffix = entry->d_name + len;
        struct stat info;
        if (text_starts(entry->d_name, name) && is_rotation_suffix(suffix) &&
            fstatat(dirfd(dir), entry->d_name, &info, 0) == 0 && S_ISREG(info.st_mode))
            strlist_push(paths, mem_printf("%s%s", path, suffix));
    }
}

static void take_note(struct logfile *log, const struct stat *info)
{
    log->end = (struct log_end){info->st_ino, (uint64_t)info->st_size};
    log->reserved = (uint64_t)info->st_blocks * 512 / RESERVE_STEP * RESERVE_STEP;
}

static int reopen(struct logfile *log, mode_t mode, struct stat *info)
{
    int flags = O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    AUTO_FD fd = open(log->path, flags, mode);
    if (fd < 0 && errno == ENOENT) {
        AUTO_FREE char *parent = path_parent(log->path);
        int rc = path_make_dirs(AT_FDCWD, parent, 0700);
        if (rc < 0)
            return rc;
        fd = open(log->path, flags, mode);
    }
    if (fd < 0 || fstat(fd, info) < 0)
        return -errno;
    if (!S_ISREG(info->st_mode))
        return -ENOTSUP;
    fd_close(&log->fd);
    log->fd = fd_take(&fd);
    take_note(log, info);
    return 0;
}

int logfile_follow(struct logfile *log, bool briefly)
{
    struct stat info;
    bool exists = stat(log->path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode))
        return -ENOTSUP;
    if (!exists || log->fd < 0 || info.st_ino != log->end.inode)
        return briefly ? -EAGAIN : reopen(log, 0600, &info);
    take_note(log, &info);
    return 0;
}

struct logfile *logfile_new(const char *path)
{
    struct logfile *log = mem_alloc(sizeof *log);
    *log = (struct logfile){logfile_resolve(path), .fd = -1};
    return log;
}

void logfile_free(struct logfile *log)
{
    if (!log)
        return;
    fd_close(&log->fd);
    free(log->path);
    free(log);
}

const char *logfile_path(const struct logfile *log)
{
    return log->path;
}

struct log_end logfile_end(const struct logfile *log)
{
    return log->end;
}

int logfile_reserve(struct logfile *log)
{
    uint64_t size = log->end.size;
    if (size + RECORD_MAX <= log->reserved)
        return 0;
    uint64_t wanted = (size + RECORD_MAX + RESERVE_STEP - 1) / RESERVE_STEP * RESERVE_STEP;
    int rc = TEMP_FAILURE_RETRY(
        fallocate(log->fd, FALLOC_FL_KEEP_SIZE, (off_t)size, (off_t)(wanted - size)));
    /* Where nothing can be set aside, the first record that fails stops later runs. */
    return rc < 0 && (errno == ENOSPC || errno == EDQUOT) ? -errno : 0;
}

static struct chain_head last_link(int fd, uint64_t size, bool *torn)
{
    /* Room for a torn record, and the end of the one before. */
    size_t wanted = size < 2 * RECORD_MAX ? size : 2 * RECORD_MAX;
    AUTO_FREE char *tail = mem_resize(NULL, wanted + 1, 1);
    ssize_t got = pread(fd, tail, wanted, (off_t)(size - wanted));
    size_t end = got < 0 ? 0 : (size_t)got;
    *torn = end && tail[end - 1] != '\n';
    while (end) {
        const char *newline = memrchr(tail, '\n', end);
        size_t start = newline ? (size_t)(newline - tail) + 1 : 0;
        struct chain_link link;
        end -= end > start && tail[end - 1] == '\r';
        if (chain_parse((struct bytes){tail + start, end - start}, &link))
            return link.head;
        end = start ? start - 1 : 0;
    }
    return (struct chain_head){0};
}

struct chain_head logfile_last(const struct logfile *log, bool *torn)
{
    return last_link(log->fd, log->end.size, torn);
}

bool logfile_ends_with(const struct logfile *log, const struct chain_head *head)
{
    AUTO_STRLIST paths = {0};
    strlist_add(&paths, log->path);
    logfile_add_rotated(log->path, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FD fd = open(paths.items[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        struct stat info;
        bool torn;
        if (fd >= 0 && fstat(fd, &info) == 0 &&
            strcmp(last_link(fd, (uint64_t)info.st_size, &torn).hash, head->hash) == 0)
            return true;
    }
    return false;
}

int logfile_rotate(struct logfile *log, uint64_t last_seq)
{
    struct stat info;
    if (fstat(log->fd, &info) < 0)
        return -errno;
    AUTO_FREE char *aside = mem_printf("%s-%012" PRIu64, log->path, last_seq);
    /* An older log of the same name may have left such a file. */
    for (unsigned serial = 2; access(aside, F_OK) == 0; serial++) {
        free(aside);
        aside = mem_printf("%s-%012" PRIu64 "-%u", log->path, last_seq, serial);
    }
    if (rename(log->path, aside) < 0)
        return -errno;
    if (ftruncate(log->fd, info.st_size) < 0) /* gives the reserve back */
        return -errno;
    return reopen(log, info.st_mode & 0666, &info);
}

int logfile_append(struct logfile *log, struct bytes text)
{
    int rc = fd_write_all(log->fd, text.data, text.len);
    struct stat info;
    if (rc == 0)
        log->end.size += text.len;
    else if (fstat(log->fd, &info) == 0 && (uint64_t)info.st_size > log->end.size &&
             ftruncate(log->fd, (off_t)log->end.size) == 0)
        log->reserved = 0;
    return rc;
}
