/* Holds a run to its limits on the host folders that it may write. It is charged their growth, but
 * never more than it can itself have written. */
#pragma once

#include "sandbox/limits/disk_notes.h"
#include "sandbox/order.h"
#include "sandbox/tree.h"

struct disk_meter;

/* For a plan of which walls_watch_disk() holds. `notes` is NULL where there is no broker. Of an
 * overlay, only `upper_fd` takes space. */
int disk_meter_new(const struct plan *box, int upper_fd, const struct tree *tree,
                   const struct disk_notes *notes, struct timespec began, struct disk_meter **meter,
                   struct err *err);
/* Brings the run's account up to date, as a check does. The first reading should be early. */
int disk_meter_read(struct disk_meter *meter, const struct tree_list *members, struct err *err);
/* Counts what was written on the run's behalf as its own. */
void disk_meter_charge(struct disk_meter *meter, uint64_t bytes);
/* Returns an enum overrun, or an error. `other_bytes` are used elsewhere, and count against the
 * same limit. The folders are walked only for a run that has written much. */
int disk_meter_check(struct disk_meter *meter, const struct tree_list *members,
                     uint64_t other_bytes, struct err *err);
/* The same for a run that has ended, having used `cpu_us`. It can take a second. */
int disk_meter_finish(struct disk_meter *meter, uint64_t cpu_us, uint64_t other_bytes,
                      struct err *err);
