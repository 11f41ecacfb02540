#include "audit/open_logs.h"

#include "base/text.h"

#include <sys/queue.h>

struct open_log {
    LIST_ENTRY(open_log) link;
    unsigned references;
    bool retired;
    struct policy *policy;
    struct audit *audit;
};

struct open_logs {
    LIST_HEAD(, open_log) all;
    struct workers *workers;
};

struct open_logs *open_logs_new(struct workers *workers)
{
    struct open_logs *logs = mem_alloc(sizeof *logs);
    logs->workers = workers;
    return logs;
}

void open_logs_free(struct open_logs *logs)
{
    free(logs);
}

static bool same_sink(const struct policy *one, const struct policy *other)
{
    return text_same(one->audit.sink, other->audit.sink) &&
           text_same(one->audit.key_file, other->audit.key_file) &&
           one->audit.store_code == other->audit.store_code &&
           one->audit.max_size_bytes == other->audit.max_size_bytes;
}

struct audit *open_logs_find(struct open_logs *logs, const struct policy *policy)
{
    struct open_log *log;
    LIST_FOREACH(log, &logs->all, link)
    {
        if (!log->retired && same_sink(log->policy, policy)) {
            log->references++;
            return log->audit;
        }
    }
    return NULL;
}

int open_logs_open(const struct open_logs *logs, const struct policy *policy, struct audit **out,
                   struct err *err)
{
    return audit_open(policy, logs->workers, out, err);
}

struct audit *open_logs_add(struct open_logs *logs, struct policy *policy, struct audit *opened)
{
    struct audit *earlier = open_logs_find(logs, policy);
    if (earlier) {
        audit_close(opened);
        return earlier;
    }
    struct open_log *log = mem_alloc(sizeof *log);
    *log = (struct open_log){.references = 1, .policy = policy_hold(policy), .audit = opened};
    LIST_INSERT_HEAD(&logs->all, log, link);
    return opened;
}

void open_logs_release(struct open_logs *logs, const struct audit *audit)
{
    struct open_log *log = LIST_FIRST(&logs->all);
    while (log && log->audit != audit)
        log = LIST_NEXT(log, link);
    if (!log || --log->references)
        return;
    LIST_REMOVE(log, link);
    audit_close(log->audit);
    policy_release(log->policy);
    free(log);
}

void open_logs_retire(struct open_logs *logs)
{
    struct open_log *log;
    LIST_FOREACH(log, &logs->all, link)
    log->retired = true;
}
