/* What the processes that write one log share: a lock, the head of the chain, and a slot for each
 * request in flight. A process holds a kernel lock on each slot that it uses, so a slot that is
 * filled but not locked is that of a dead process, whatever namespace it was in.
 *
 * Whoever can read a file can lock it, and a run may be granted this folder. So the locks are on a
 * second, empty file that can be opened only for writing.
 *
 * Failures are negative errnos. */
#pragma once

#include "audit/chain.h"
#include "audit/record.h"

/* Where a log file ends. */
struct log_end {
    uint64_t inode;
    uint64_t size;
};

/* A record is announced here before it is written, and confirmed afterwards. Whoever finds it
 * unconfirmed finds out whether it landed, so that a kill neither loses a record nor doubles it. */
struct journal_state {
    uint64_t magic;
    struct chain_head head;
    struct log_end end;          /* as the last writer left it */
    struct chain_head announced; /* seq 0: nothing is unconfirmed */
    int64_t announced_slot;
    char announced_request[sizeof(((struct record_start *)0)->request_id)];
};

struct journal;

#define JOURNAL_NO_SLOT (-1)
#define JOURNAL_PATIENCE_MS 10000

/* Opens or makes the journal in `folder`; with NULL, one in memory that nobody shares. */
int journal_open(const char *folder, struct journal **out);
/* Accepts NULL. */
void journal_close(struct journal *journal);
bool journal_is_deleted(const struct journal *journal);
/* The head that the journal in `folder` has confirmed; its seq is 0 if there is none to read. */
struct chain_head journal_peek(const char *folder);

/* Takes the writers' lock, and reads the state. -ETIMEDOUT if another process holds it for
 * `patience_ms`. */
int journal_lock(struct journal *journal, unsigned patience_ms, struct journal_state *state);
void journal_unlock(struct journal *journal);
int journal_save(struct journal *journal, const struct journal_state *state);

/* Fills a free slot, and returns its number. With `briefly`, -EAGAIN if that takes a search. */
int journal_enter(struct journal *journal, const struct record_start *start, bool briefly);
/* Empties a slot, ours or a dead process's. */
int journal_leave(struct journal *journal, int slot);
/* Does that request still fill the slot? */
bool journal_holds(const struct journal *journal, int slot, const char *request_id);
/* Takes over the first slot from `*slot` on that a dead process left filled. */
bool journal_adopt(struct journal *journal, int *slot, struct record_start *start);
