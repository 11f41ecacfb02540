/* Appends records to one chain, in a file or a stream, together with other processes. */
#pragma once

#include "audit/logfile.h"
#include "policy/policy.h"

enum sink_kind { SINK_FILE, SINK_STDOUT, SINK_SYSLOG };

struct sink {
    enum sink_kind kind;
    char *name;   /* for messages */
    char *folder; /* holds the journal; NULL if a stream has none on disk */
    struct journal journal;
    struct logfile log;
    uint64_t max_size_bytes;
    int syslog_fd;
    bool keyed;
    struct chain_key key;
};

/* Close it even if this fails. */
int sink_open(struct sink *sink, const struct policy *policy, struct err *err);
void sink_close(struct sink *sink);
/* Checks, as far as can be known, that a record could be written now. `renewed` is set if the
 * journal had been deleted, and is a new one. */
int sink_check(struct sink *sink, bool *renewed, struct err *err);
/* Writes a record, adds its link to it, and empties its slot in the journal. */
int sink_append(struct sink *sink, json_t *record, int slot, struct err *err);
/* Writes an `interrupted` record for each request that a dead process left in the journal. */
int sink_recover(struct sink *sink, struct err *err);
