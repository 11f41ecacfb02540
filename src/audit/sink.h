/* Appends records to one chain, in a file or a stream, together with other processes. One thread
 * uses it at a time.
 *
 * A call made `briefly` neither waits nor does unbounded work. It fails where it would have to, and
 * is then to be made again without: only that failure counts. */
#pragma once

#include "audit/chain.h"
#include "audit/record.h"
#include "policy/policy.h"

struct sink;

/* A request's place in the journal. Zeroed, it is none. */
struct sink_slot {
    int number;
    unsigned journal_serial; /* the number means nothing in a later journal */
};

struct sink_record {
    struct buf line; /* from record_add_open() */
    char request_id[sizeof(((struct record_start *)0)->request_id)];
    struct sink_slot slot;
};

/* Also writes an `interrupted` record for each request that a dead process left in the journal. */
int sink_open(const struct policy *policy, struct sink **out, struct err *err);
/* What it still can't write stays in the journal, and becomes `interrupted`. Accepts NULL. */
void sink_close(struct sink *sink);
/* Any thread may call these two. The file is NULL for a stream; the folder, which holds the
 * journal, is NULL if a stream has none on disk. */
const char *sink_file(const struct sink *sink);
const char *sink_folder(const struct sink *sink);

/* Writes what it owes, and checks, as far as can be known, that a record could be written now. */
int sink_check(struct sink *sink, bool briefly, struct err *err);
/* Notes in the journal that a request is in flight. */
int sink_enter(struct sink *sink, const struct record_start *start, bool briefly,
               struct sink_slot *slot, struct err *err);
/* Writes a record, and empties its slot. After a failure that counts, the sink has taken the line,
 * and owes it. */
int sink_append(struct sink *sink, struct sink_record *record, bool briefly,
                struct chain_link *link, struct err *err);
