#include "run/change_log.h"

#include "base/buf.h"

#include <search.h>
#include <stdatomic.h>
#include <string.h>

#define NOTED_BYTES_MAX (16 * MIB)

struct change_log {
    atomic_uint holders;
    int64_t began;
    void *by_path;
    size_t count;
    size_t noted_bytes;
    bool overflowed;
};

struct visitor {
    void (*visit)(void *context, struct change *change);
    void *context;
};

struct change_log *change_log_new(int64_t began)
{
    struct change_log *log = mem_alloc(sizeof *log);
    atomic_init(&log->holders, 1);
    log->began = began;
    return log;
}

struct change_log *change_log_hold(struct change_log *log)
{
    log->holders++;
    return log;
}

void change_log_release(struct change_log *log)
{
    if (!log || --log->holders)
        return;
    tdestroy(log->by_path, free);
    free(log);
}

bool change_log_is_abandoned(const struct change_log *log)
{
    return log->holders == 1;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct change *)left)->path, ((const struct change *)right)->path);
}

static struct change *find(const struct change_log *log, const char *path)
{
    struct change **found = tfind(&(struct change){path}, &log->by_path, compare_paths);
    return found ? *found : NULL;
}

static struct change *add(struct change_log *log, const char *path)
{
    struct change *change = mem_alloc(sizeof *change + strlen(path) + 1);
    change->path = memcpy(change + 1, path, strlen(path) + 1);
    if (!tsearch(change, &log->by_path, compare_paths))
        abort();
    log->count++;
    return change;
}

void change_log_note(struct change_log *log, const char *path, const struct file_stamp *before,
                     const struct file_stamp *now, bool doubtful)
{
    struct change *change = find(log, path);
    if (!change) {
        if (doubtful && now->changed < log->began)
            return;
        if ((log->overflowed = log->noted_bytes > NOTED_BYTES_MAX))
            return;
        log->noted_bytes += sizeof *change + strlen(path);
        change = add(log, path);
        change->before = *before;
    }
    change->now = *now;
}

void change_log_give(struct change_log *log, const char *path, const struct file_stamp *given)
{
    struct change *change = find(log, path);
    if (!change)
        change = add(log, path);
    change->before = *given;
    change->given = true;
}

size_t change_log_count(const struct change_log *log)
{
    return log->count;
}

bool change_log_overflowed(const struct change_log *log)
{
    return log->overflowed;
}

static void visit_node(const void *node, VISIT when, void *context)
{
    const struct visitor *visitor = context;
    if (when == postorder || when == leaf)
        visitor->visit(visitor->context, *(struct change *const *)node);
}

void change_log_each(struct change_log *log, void (*visit)(void *context, struct change *change),
                     void *context)
{
    twalk_r(log->by_path, visit_node, &(struct visitor){visit, context});
}
