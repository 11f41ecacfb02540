/* What a record says. docs/audit.md specifies it. */
#pragma once

#include "audit/facts.h"
#include "base/clock.h"

#define RECORD_VERSION 1
/* No line that we write is longer. */
#define RECORD_MAX (128 * KIB)

/* What is known before the code runs. It lies in the journal as it is, so it has no pointers, and
 * it can only grow at its end. Text that is absent is empty. */
struct record_start {
    char request_id[64];
    char timestamp[CLOCK_STAMP_SIZE];
    uint64_t code_length;
    char code_sha256[CODEC_SHA256_SIZE];
    char policy_hash[CODEC_SHA256_SIZE];
    char language[32];
    char session_id[256];
    char tenant[260];
    /* Texts, each followed by a NUL: the agent, the trace's id, the number of pairs of metadata,
     * and as many of those as there is room for. The first release wrote, and reads, only the
     * agent.
     */
    char caller[1026];
    uint32_t touched_count;
    char touched[224]; /* the first paths, each followed by a NUL */
};

/* All but what it says of the code. */
void record_note_request(struct record_start *start, const struct audit_request *request);
void record_note_code(struct record_start *start, struct bytes code);
/* As many of a request's paths as a record can name; NULL if it has none. */
json_t *record_touched(const struct audit_request *request);
/* A record without its link. */
json_t *record_new(const struct record_start *start, const json_t *touched, json_t *metadata,
                   const struct audit_outcome *outcome);
/* The record of a request that was found in a dead process's journal. */
json_t *record_new_interrupted(const struct record_start *start);
/* Adds any value as compact JSON in printable ASCII. */
void record_add_json(struct buf *line, const json_t *value);
/* Adds a record so, without the closing brace, for chain_extend() to finish. */
void record_add_open(struct buf *line, const json_t *record);
