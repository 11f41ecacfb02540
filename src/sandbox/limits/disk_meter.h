/* Measures how much a run has made the host folders that it may write grow. */
#pragma once

#include "sandbox/order.h"
#include "sandbox/tree.h"

struct disk_meter;

/* NULL if the plan has no host folder to write, or no limit on them. */
struct disk_meter *disk_meter_new(const struct plan *box, struct timespec began);
/* `other_bytes` are used elsewhere, and count against the same limit. Cheap while the file systems'
 * own figures show that the limit can't have been passed. */
enum overrun disk_meter_check(struct disk_meter *meter, const struct tree *tree,
                              const struct tree_list *members, uint64_t other_bytes);
