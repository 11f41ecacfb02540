/* An operation that is not a step: it holds the session's gate, has an audit record if it changes
 * files, and answers from the loop. */
#pragma once

#include "session/parts.h"

struct session_call;

/* Fails as gate_enter() does. */
int session_call_begin(const struct session_parts *parts, enum gate_pass pass,
                       struct session_reply reply, struct session_call **out, struct err *err);
/* For an action on two paths: the one that comes before `touched`. */
void session_call_touch(struct session_call *call, const char *path);
/* In place of the session's metadata and the reply's trace. They are borrowed until it is noted. */
void session_call_tag(struct session_call *call, struct tags tags);
/* Notes in the audit log that it is about to happen. `action` is one of audit/facts.h, and
 * `touched`, a path as the code sees it, may be NULL. `begun` gets NULL, or the reason why it must
 * not go on; it may be called within this call. */
void session_call_record(struct session_call *call, const char *action, const char *subject,
                         const char *touched, struct part_reply begun);

/* One of these ends it. The first takes `answer`, which may be NULL. */
void session_call_answer(struct session_call *call, json_t *answer);
void session_call_fail(struct session_call *call, const struct err *err);
