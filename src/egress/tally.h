/* The record of a run's destinations, in memory that the proxy and the engine share. The proxy
 * writes before it acts, so the engine can read at any moment, with no messages and no waiting. */
#pragma once

#include "egress/secrets.h"
#include "egress/verdict.h"

#include <stdatomic.h>

#define TALLY_ROWS 512
/* What an audit record has room for. Past it new destinations are refused, so that none goes
 * unnamed. A row takes its host's length, and at most TALLY_ROW_JSON more. */
#define TALLY_RECORD_MAX (64 * KIB)
#define TALLY_ROW_JSON 200

/* The engine takes the counts. A row is given to another destination only in a later round. */
struct tally_row {
    _Atomic uint64_t connections, sent, received;
    _Atomic uint64_t secrets; /* a bit for each that was sent there */
    uint32_t verdict;
    uint32_t users; /* open connections */
    uint32_t round; /* in which it was last used */
    uint16_t port;
    char host[TARGET_HOST_SIZE]; /* empty if it is not known */
    char address[IP_TEXT_SIZE];
    char detail[VERDICT_DETAIL_SIZE]; /* of its latest connection */
};

struct tally {
    _Atomic uint64_t connections, bytes; /* spent of the run's budgets */
    _Atomic uint64_t record_bytes;       /* of TALLY_RECORD_MAX */
    _Atomic uint64_t unrecorded;         /* refused for want of a row */
    _Atomic uint32_t round;
    _Atomic uint32_t used;
    struct tally_row rows[TALLY_ROWS];
};

/* A row as the engine took it. Its texts are checked: the proxy reads hostile input. */
struct tally_entry {
    struct target target;
    char address[IP_TEXT_SIZE];
    char detail[VERDICT_DETAIL_SIZE];
    enum verdict verdict;
    uint64_t connections, sent, received, secrets;
};

/* Returns a descriptor for tally_map(), or a negative errno. */
int tally_create(void);
/* NULL with errno set on failure. */
struct tally *tally_map(int fd);
void tally_unmap(struct tally *tally);

/* Counts one connection. Returns NULL if the tally is full. */
struct tally_row *tally_note(struct tally *tally, const struct target *target,
                             enum verdict verdict);
/* Takes that count back, when the verdict changes before anything was sent. */
void tally_retract(struct tally *tally, struct tally_row *row);
/* Counts bytes, unless they are past the run's `max`. */
enum verdict tally_charge(struct tally *tally, struct tally_row *row, bool sent, size_t len,
                          uint64_t max);
/* Notes that these of `all` are about to be sent, unless the record has no room for their names. */
enum verdict tally_note_secrets(struct tally *tally, struct tally_row *row,
                                const struct secrets *all, uint64_t chosen);

/* Moves the next row from `*cursor` on that has news to `out`. */
bool tally_take(struct tally *tally, size_t *cursor, struct tally_entry *out);
/* Starts the budgets again. Returns how many refusals had no row. */
uint64_t tally_end_round(struct tally *tally);
