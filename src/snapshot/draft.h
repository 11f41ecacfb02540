/* A snapshot on its way into a vault, where it appears whole or not at all. Every call blocks. */
#pragma once

#include "snapshot/vault.h"

struct draft;

/* Borrowed for the draft's life. */
struct draft_order {
    struct vault_key key;
    uint64_t max_bytes;   /* of all that the vault keeps */
    uint64_t max_paused;  /* likewise */
    uint64_t lifetime_ms; /* of a paused session; may be UNLIMITED */
};

/* Gives the snapshot two empty files. ERR_TOO_LARGE if the vault has as much as it may. Free `*out`
 * after a failure too. */
int draft_begin(const struct draft_order *order, struct snapshot *snapshot, struct draft **out,
                struct err *err);
/* How much the two files may hold. */
uint64_t draft_room(const struct draft *draft);
int draft_refuse_size(uint64_t max_bytes, struct err *err);
/* Writes the manifest, and gives it its name. A paused session is then safe from a loss of power,
 * and a snapshot once the kernel has written it out. */
int draft_commit(struct draft *draft, struct snapshot *snapshot, struct err *err);
/* Removes it, unless it has been committed. Accepts NULL. */
void draft_free(struct draft *draft);
