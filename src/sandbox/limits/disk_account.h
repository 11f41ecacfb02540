/* The most that a run can itself have added to the host's disks. Others write there too, so growth
 * alone proves nothing.
 *
 * The kernel counts the pages that each process dirties, and adds them to the parent that waits for
 * it. The broker notes the calls that take space without dirtying any. For a moment of which these
 * may not tell everything, the run is charged all that its file systems grew in that moment. */
#pragma once

#include "base/err.h"
#include "sandbox/limits/disk_notes.h"
#include "sandbox/tree.h"

struct disk_news {
    uint64_t bytes;  /* may be UNLIMITED */
    bool was_active; /* it has had a processor */
    bool linked;     /* it may have given a name to a file that had none */
};

/* `notes` is borrowed, and NULL where there is no broker. */
struct disk_account *disk_account_new(const struct tree *tree, const struct disk_notes *notes);
/* Adds the file system of `fd`, which is borrowed, unless it has been added. */
int disk_account_add(struct disk_account *account, int fd, struct err *err);
bool disk_account_covers(const struct disk_account *account, dev_t device);
/* What has happened since the last call, or since the run's first process was made. */
int disk_account_read(struct disk_account *account, const struct tree_list *members,
                      struct disk_news *news, struct err *err);
/* The same for a run that has ended, having used `cpu_us` in all. */
int disk_account_close(struct disk_account *account, uint64_t cpu_us, struct disk_news *news,
                       struct err *err);
/* How much of the file systems was in use, by anyone, at the last reading. */
uint64_t disk_account_used(const struct disk_account *account);
