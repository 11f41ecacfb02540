/* What the engine tells the audit log of a run, or of an action: anything else that changes files
 * or ends a session. */
#pragma once

#include "audit/tags.h"
#include "base/codec.h"
#include "base/strlist.h"

/* The `language` of each action. */
#define AUDIT_SESSION_END "session"
#define AUDIT_PROCESS_START "start"
#define AUDIT_UPLOAD "upload"
#define AUDIT_DOWNLOAD "download"
#define AUDIT_MAKE_DIR "make_dir"
#define AUDIT_MOVE "move"
#define AUDIT_REMOVE "remove"
#define AUDIT_ROLLBACK "rollback"
#define AUDIT_FORK "fork"
#define AUDIT_SNAPSHOT "snapshot"
#define AUDIT_RESTORE "restore"
#define AUDIT_DELETE_SNAPSHOT "delete_snapshot"
#define AUDIT_PAUSE "pause"
#define AUDIT_RESUME "resume"
#define AUDIT_APPLY "apply"
#define AUDIT_DISCARD "discard"
#define AUDIT_REVERT "revert"
#define AUDIT_FORWARD "forward"

/* What is known of a request before it runs. */
struct audit_request {
    const char *request_id;
    const char *agent_id;   /* may be NULL */
    const char *tenant;     /* may be NULL */
    const char *session_id; /* may be NULL */
    const char *language;   /* "exec" for a program and its arguments */
    const char *policy_hash;
    struct bytes code;             /* may be empty for an action */
    const struct strlist *touched; /* an action's paths; may be NULL */
    struct tags tags;
};

/* What a record is charged with. */
struct audit_usage {
    uint64_t cpu_us;
    uint64_t peak_bytes;
};

struct audit_outcome {
    const json_t *result;  /* as the caller gets it; for an action, {"status": ...} is enough */
    uint64_t stdout_bytes; /* before truncation */
    uint64_t stderr_bytes;
    const json_t *network;         /* the destinations allowed and refused, or NULL */
    const char *reason;            /* why an action was taken; may be NULL */
    const struct strlist *touched; /* in place of the request's, if they were not known then */
    struct audit_usage usage;
};
