#include "sandbox/broker/lifelines.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

struct lifeline {
    pid_t leader;
    int ends[2]; /* both are armed, since either may be the first to close */
};

struct lifelines {
    const struct tree *tree;
    struct lifeline *items;
    size_t count;
    size_t max;
};

static void release(struct lifeline *line)
{
    for (size_t i = 0; i < COUNT_OF(line->ends); i++)
        fcntl(line->ends[i], F_SETFL, 0);
    fd_close_each(line->ends, COUNT_OF(line->ends));
}

static int tie(struct lifeline *line, const struct tree *tree)
{
    for (size_t i = 0; i < COUNT_OF(line->ends); i++)
        if (fcntl(line->ends[i], F_SETOWN, -line->leader) < 0 ||
            fcntl(line->ends[i], F_SETSIG, SIGKILL) < 0)
            return -errno;
    /* Once the owner is fixed, and before it can be hurt. */
    if (!tree_has(tree, line->leader))
        return -ESRCH;
    for (size_t i = 0; i < COUNT_OF(line->ends); i++)
        if (fcntl(line->ends[i], F_SETFL, O_ASYNC) < 0)
            return -errno;
    return 0;
}

/* The leader first: while it lives, it can make the group again. */
static bool is_needless(const struct lifeline *line)
{
    return kill(line->leader, 0) < 0 && errno == ESRCH && kill(-line->leader, 0) < 0 &&
           errno == ESRCH;
}

static void prune(struct lifelines *lifelines, pid_t replaced)
{
    for (size_t i = lifelines->count; i-- > 0;) {
        struct lifeline *line = &lifelines->items[i];
        if (line->leader != replaced && !is_needless(line))
            continue;
        release(line);
        *line = lifelines->items[--lifelines->count];
    }
}

int lifelines_add(struct lifelines *lifelines, pid_t leader)
{
    struct lifeline line = {leader};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line.ends) < 0)
        return -errno;
    int rc = tie(&line, lifelines->tree);
    if (rc == 0)
        prune(lifelines, leader);
    if (rc < 0 || lifelines->count == lifelines->max) {
        release(&line);
        return rc < 0 ? rc : -EAGAIN;
    }
    lifelines->items = mem_resize(lifelines->items, lifelines->count + 1, sizeof line);
    lifelines->items[lifelines->count++] = line;
    return 0;
}

struct lifelines *lifelines_new(const struct tree *tree, pid_t leader)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return NULL;
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        return NULL;
    AUTO_FREE struct lifelines *lifelines = mem_alloc(sizeof *lifelines);
    /* Half of our descriptors stay for the watchdog and the rest of the broker. */
    *lifelines = (struct lifelines){tree, .max = files.rlim_max / 4};
    errno = -lifelines_add(lifelines, leader);
    return errno ? NULL : mem_take(&lifelines);
}
