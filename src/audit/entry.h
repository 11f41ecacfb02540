/* A record as it is read back. Jansson builds a tree, which is far too slow for a million lines;
 * this checks a line's syntax in one pass, and notes where the wanted values lie. */
#pragma once

#include "base/buf.h"

enum status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_REJECTED,
    STATUS_TIMEOUT,
    STATUS_LIMIT,
    STATUS_CANCELLED,
    STATUS_INTERNAL_ERROR,
    STATUS_INTERRUPTED,
    STATUS_OTHER, /* of a later version */
    STATUS_COUNT,
};

extern const char *const status_names[STATUS_COUNT];

/* Each `struct bytes` is a value's JSON, borrowed from the line; it is empty if there is none. */
struct entry {
    struct bytes line;
    bool is_printable; /* all ASCII, with no control character */
    int64_t time_ms;
    enum status status;
    struct bytes request_id, timestamp, tenant, agent_id, session_id, language, code_hash,
        code_sha256, status_name, exit_code, duration_ms, stdout_bytes, stderr_bytes, error,
        violations, denials, touched, reason, limit, usage, metadata, trace_id;
};

enum entry_kind {
    ENTRY_RECORD,
    ENTRY_TORN,    /* the start of a JSON object, as a crash leaves it */
    ENTRY_FOREIGN, /* anything else */
};

enum entry_kind entry_scan(struct bytes line, struct entry *entry);
/* False for an action, such as an upload or a session's end. */
bool entry_is_run(const struct entry *entry);
/* Did it run, or try to, and end badly? */
bool entry_failed(const struct entry *entry);

/* These take values that entry_scan() has passed. */

/* A string's text, valid until `scratch` is used again; empty for any other value. */
struct bytes entry_text(struct bytes value, struct buf *scratch);
/* -1 for anything but a number. */
double entry_number(struct bytes value);
/* Steps through a copy of an array. */
bool entry_next_item(struct bytes *list, struct bytes *item);
struct bytes entry_member(struct bytes object, const char *key);
