/* A log file that other processes append to, and that we or logrotate may rotate at any time.
 *
 * Failures are negative errnos. */
#pragma once

#include "audit/journal.h"

struct logfile;

/* `path` with a link at its end resolved, so that all writers agree on the name. */
char *logfile_resolve(const char *path);
/* The folder for the journal and the stored code. */
char *logfile_folder(const char *path);
/* `path` without what rotation added to it, such as ".2.gz" or "-20260301". */
char *logfile_stem(const char *path);
/* Adds the regular files beside `path` that are named as rotations of it are. */
void logfile_add_rotated(const char *path, struct strlist *paths);

/* It is not open before logfile_follow(). */
struct logfile *logfile_new(const char *path);
/* Accepts NULL. */
void logfile_free(struct logfile *log);
/* Its last part is not a link. It never changes. */
const char *logfile_path(const struct logfile *log);
/* As logfile_follow() or logfile_append() left it. */
struct log_end logfile_end(const struct logfile *log);
/* Turns to the file that is at the path now, which it creates if need be. -ENOTSUP if that is not a
 * regular file. With `briefly`, -EAGAIN if it is another: the last close of a large file is slow.
 */
int logfile_follow(struct logfile *log, bool briefly);
/* Has the file system set room aside for the next record, so that a full disk shows in time. */
int logfile_reserve(struct logfile *log);

/* These need the journal's lock. */

/* The last record's link, if the end of the file has one; `torn` says that no line end follows. */
struct chain_head logfile_last(const struct logfile *log, bool *torn);
/* Is `head` the last record of this file, or of one that it was rotated to? */
bool logfile_ends_with(const struct logfile *log, const struct chain_head *head);
/* Sets the file aside, under a name with its last record's number, and starts a new one. */
int logfile_rotate(struct logfile *log, uint64_t last_seq);
/* Writes all of `text` or, as far as the file system allows, none. */
int logfile_append(struct logfile *log, struct bytes text);
