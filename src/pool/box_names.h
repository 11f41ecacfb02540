/* The names that a box's run has resolved under a wildcard or `any`. A copy of the run may hold
 * their stand-in addresses, which lead nowhere until its own broker has heard of the names. */
#pragma once

#include "base/strlist.h"
#include "sandbox/init_link.h"

struct box_names {
    struct strlist ring; /* the newest few hundred */
    size_t noted;
};

void box_names_note(struct box_names *names, const char *name);
/* Notes them, and tells the init. One that is lost has to be resolved again, and that is all. */
void box_names_give(struct box_names *names, const struct strlist *given, struct init_link *init);
