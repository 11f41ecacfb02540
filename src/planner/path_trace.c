#include "planner/path_trace.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40
#define SHORT_NAMES_MAX 256

static char *stop(struct path_trace *trace, int error)
{
    trace->error = error;
    return NULL;
}

/* Resolves one more name of `rest` onto `real`. Returns what is then left to resolve. */
static char *step(struct path_trace *trace, struct buf *real, const char *rest)
{
    size_t len = strcspn(rest, "/"), before = real->len;
    const char *after = rest + len + strspn(rest + len, "/");
    if (bytes_equal((struct bytes){rest, len}, "..") && real->len) {
        strlist_add(&trace->turns, real->data);
        buf_truncate(real, (size_t)(strrchr(real->data, '/') - real->data));
    }
    if (len <= 2 && strspn(rest, ".") == len)
        return mem_strdup(after);

    if (buf_printf(real, "/%.*s", (int)len, rest) < 0)
        return stop(trace, ENAMETOOLONG);
    char target[PATH_MAX];
    ssize_t target_len = readlink(real->data, target, sizeof target - 1);
    if (target_len < 0)
        return errno == EINVAL ? mem_strdup(after) : stop(trace, errno);
    if (trace->links.count == LINKS_MAX)
        return stop(trace, ELOOP);
    target[target_len] = '\0';
    strlist_add(&trace->links, real->data);
    strlist_add(&trace->targets, target);
    buf_truncate(real, target[0] == '/' ? 0 : before);
    return mem_printf("%s/%s", target, after);
}

static struct path_trace follow(const char *path, size_t names_left)
{
    struct path_trace trace = {0};
    AUTO_BUF real = buf_with_max(PATH_MAX);
    char *rest = path_absolute(NULL, path);
    while (rest && *rest) {
        AUTO_FREE char *done = rest;
        rest = names_left-- ? step(&trace, &real, done) : stop(&trace, ENAMETOOLONG);
    }
    free(rest);
    trace.end = mem_strdup(real.len ? real.data : "/");
    return trace;
}

struct path_trace path_trace(const char *path)
{
    return follow(path, SIZE_MAX);
}

struct path_trace path_trace_short(const char *path)
{
    return follow(path, SHORT_NAMES_MAX);
}

void path_trace_free(struct path_trace *trace)
{
    strlist_free(&trace->links);
    strlist_free(&trace->targets);
    strlist_free(&trace->turns);
    free(trace->end);
}

void path_trace_stops(const char *path, struct strlist *stops)
{
    AUTO_TRACE trace = path_trace(path);
    strlist_add_all(stops, &trace.turns);
    strlist_add_all(stops, &trace.links);
    strlist_add(stops, trace.end);
}

int path_trace_root(struct strlist *paths)
{
    AUTO_DIR root = fd_open_dir(AT_FDCWD, "/");
    if (!root)
        return -errno;
    for (struct dirent *entry; (entry = fd_next_entry(root));) {
        AUTO_FREE char *word = mem_printf(" %s ", entry->d_name);
        if (entry->d_type == DT_DIR && !strstr(" proc sys dev tmp run lost+found ", word))
            strlist_push(paths, mem_printf("/%s", entry->d_name));
    }
    return 0;
}
