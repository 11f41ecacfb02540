/* Calls about the kept change sets. Each is done on a worker, and recorded if it changes anything.
 */
#pragma once

#include "audit/open_logs.h"
#include "changeset/verbs.h"
#include "session/reply.h"

struct change_calls;

/* All that it points to is borrowed until the reply, but for the policy. */
struct change_request {
    struct changeset_task order;
    struct policy *policy; /* names the audit log */
    const char *agent_id;  /* may be NULL */
    struct tags tags;
};

/* `threads` is as for workers_new(). NULL with errno set on failure. */
struct change_calls *change_calls_new(struct event_base *events, unsigned threads,
                                      struct open_logs *logs);
/* These two accept NULL. None may be open when they are freed. */
void change_calls_free(struct change_calls *calls);
unsigned change_calls_count(const struct change_calls *calls);

/* After conflicts the reply has both an error and an answer, which is the list of their paths. */
void change_calls_start(struct change_calls *calls, const struct change_request *request,
                        struct session_reply reply);
