/* For one run: each path that differed while it ran, as it was at first and as it is now. A
 * folder's index writes in it under the index's lock; only holding and releasing are thread-safe.
 */
#pragma once

#include "run/folder_tree.h"

struct change {
    const char *path;
    struct file_stamp before;
    struct file_stamp now;
    bool given; /* `before` is as we wrote it for the run */
};

struct change_log;

/* `began` is in nanoseconds, by the file systems' clock. */
struct change_log *change_log_new(int64_t began);
struct change_log *change_log_hold(struct change_log *log);
/* Accepts NULL. */
void change_log_release(struct change_log *log);
/* Has the one who asks the only hold on it? */
bool change_log_is_abandoned(const struct change_log *log);

/* If `before` is `doubtful`, the difference counts only if the file's own stamp is recent. */
void change_log_note(struct change_log *log, const char *path, const struct file_stamp *before,
                     const struct file_stamp *now, bool doubtful);
/* Says what a path was at first, whatever has been noted. */
void change_log_give(struct change_log *log, const char *path, const struct file_stamp *given);

size_t change_log_count(const struct change_log *log);
/* Were there more than it has memory for? */
bool change_log_overflowed(const struct change_log *log);
/* In the order of their paths. */
void change_log_each(struct change_log *log, void (*visit)(void *context, struct change *change),
                     void *context);
