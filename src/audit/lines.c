#include "audit/lines.h"

#include "base/fd.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CAPACITY MIB
#define READ_SIZE (128 * KIB)

struct lines {
    int fd;
    pid_t child; /* the decompressor, or 0 */
    char *path;
    uint64_t number; /* of the last line returned */
    char *data;
    size_t start, end;
    bool too_long; /* the start of the line being read has been dropped */
};

/* logrotate compresses with these programs, so they are there to undo it. */
static const struct {
    const char *magic;
    const char *program;
} compressors[] = {
    {"\x1f\x8b", "gzip"},
    {"\x28\xb5\x2f\xfd", "zstd"},
    {"\xfd\x37zXZ", "xz"},
    {"BZh", "bzip2"},
};

static int decompress(struct lines *lines, const char *program, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(err, "can't make a pipe");
    AUTO_FD source = fd_take(&lines->fd);
    AUTO_FD sink = ends[1];
    lines->fd = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, source, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, sink, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *argv[] = {(char *)program, "-dc", NULL};
    errno = posix_spawnp(&lines->child, program, &actions, NULL, argv, environ);
    int rc = errno ? err_sys(err, "can't run %s to read %s", program, lines->path) : 0;
    posix_spawn_file_actions_destroy(&actions);
    if (rc < 0)
        lines->child = 0;
    return rc;
}

int lines_open(int fd, const char *path, struct lines **out, struct err *err)
{
    struct lines *lines = mem_alloc(sizeof *lines);
    *lines =
        (struct lines){.fd = fd, .path = mem_strdup(path), .data = mem_resize(NULL, CAPACITY, 1)};
    char head[8] = {0};
    ssize_t len = pread(fd, head, sizeof head - 1, 0);
    int rc = 0;
    for (size_t i = 0; len > 0 && i < COUNT_OF(compressors); i++)
        if (strncmp(head, compressors[i].magic, strlen(compressors[i].magic)) == 0)
            rc = decompress(lines, compressors[i].program, err);
    if (rc < 0)
        lines_close(&lines);
    *out = lines;
    return rc;
}

static bool child_succeeded(struct lines *lines)
{
    int status = 0;
    if (lines->child)
        TEMP_FAILURE_RETRY(waitpid(lines->child, &status, 0));
    lines->child = 0;
    return status == 0;
}

void lines_close(struct lines **lines)
{
    AUTO_FREE struct lines *closed = mem_take(lines);
    if (!closed)
        return;
    fd_close(&closed->fd);
    child_succeeded(closed);
    free(closed->path);
    free(closed->data);
}

/* 1 if there is more, 0 at the end. */
static int refill(struct lines *lines, struct err *err)
{
    size_t kept = lines->end - lines->start;
    if (kept > CAPACITY - READ_SIZE) {
        lines->too_long = true;
        kept = 0;
    }
    memmove(lines->data, lines->data + lines->start, kept);
    lines->start = 0;
    lines->end = kept;
    ssize_t len = read(lines->fd, lines->data + kept, READ_SIZE);
    if (len < 0)
        return err_sys(err, "can't read %s", lines->path);
    if (!len && !child_succeeded(lines))
        return err_set(err, -EBADMSG, "can't decompress %s: it is damaged", lines->path);
    lines->end += (size_t)len;
    return len > 0;
}

static struct bytes take_line(struct lines *lines, size_t len)
{
    struct bytes line = {lines->data + lines->start, len};
    lines->start += len + (lines->start + len < lines->end);
    if (!lines->number++ && len >= 3 && memcmp(line.data, "\xef\xbb\xbf", 3) == 0)
        line = (struct bytes){line.data + 3, len - 3};
    line.len -= line.len && line.data[line.len - 1] == '\r';
    if (lines->too_long)
        line = bytes_of("...");
    lines->too_long = false;
    return line;
}

int lines_next(struct lines *lines, bool growing, struct bytes *line, struct err *err)
{
    for (;;) {
        const char *start = lines->data + lines->start;
        const char *newline = memchr(start, '\n', lines->end - lines->start);
        int more = newline ? 0 : refill(lines, err);
        if (more < 0)
            return more;
        if (more)
            continue;
        if (!newline && (growing || (lines->start == lines->end && !lines->too_long)))
            return 0;
        *line = take_line(lines, newline ? (size_t)(newline - start) : lines->end - lines->start);
        if (line->len)
            return 1;
    }
}

bool lines_has_buffered(const struct lines *lines)
{
    return memchr(lines->data + lines->start, '\n', lines->end - lines->start);
}

uint64_t lines_number(const struct lines *lines)
{
    return lines->number;
}

int lines_fd(const struct lines *lines)
{
    return lines->fd;
}
