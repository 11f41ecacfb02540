/* Cancels that found no run. A cancel travels on a connection of its own, so it may overtake its
 * run. */
#pragma once

#include <stdbool.h>

/* NULL is an empty set. Release it with free(). */
struct early_cancels;

void early_cancels_add(struct early_cancels **early, const char *key);
/* `key` may be NULL. */
bool early_cancels_have(const struct early_cancels *early, const char *key);
