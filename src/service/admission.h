/* Is there a processor for another run, and are there descriptors? Runs that share too few
 * processors time out through no fault of their own, while those in the queue lose nothing. */
#pragma once

#include "service/demand.h"

struct admission; /* everyone's */
struct share;     /* one tenant's */

enum verdict {
    ADMIT_NONE,
    ADMIT_ONE,
    ADMIT_EXTRA, /* there is no processor, but those who have them are taking long */
};

/* While a run waits for a verdict, nothing says when that changes: ask again this often. */
#define ADMISSION_RETRY_MS 5

struct admission *admission_new(void);
/* With its shares, which are empty. */
void admission_free(struct admission *admission);
unsigned admission_processors(const struct admission *admission);
/* Brings what it knows of the runs up to date. */
void admission_look(struct admission *admission);

struct share *share_new(struct admission *admission);
enum verdict share_judge(const struct share *share);
struct demand_entry *share_enter(struct share *share, const struct run *run);
void share_leave(struct share *share, struct demand_entry *entry, uint64_t took_us);
