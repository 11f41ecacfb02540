/* One version of a file, in the run's tree or in the host's folder, and the ways to reach it. No
 * link is followed. Failures are negative errnos. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/stat.h>

/* Names that an apply uses in the host's folder while it lasts. */
#define STAGING_PREFIX ".fumehood-apply-"

/* A zeroed one says that nothing is there. */
struct file_state {
    int64_t mode, inode, size, modified_ns, changed_ns;
};

/* The same as no real state. */
#define FILE_STATE_UNKNOWN ((struct file_state){.mode = S_IFREG, .changed_ns = -1})

struct file_state file_state_of(const struct stat *info);
/* A path that leads through a link or a file has nothing there. */
int file_state_at(int top, const char *path, struct file_state *state);
/* Any two folders are the same. For the rest it goes by the change time, which nobody can set. */
bool file_state_same(const struct file_state *one, const struct file_state *other);
/* The same but for the change time, which our own renaming moves. */
bool file_state_alike(const struct file_state *one, const struct file_state *other);

/* Is it another user's, and closed to the owner of the host's folder? Only root can read such a
 * file, and must not do so for a run. */
bool file_is_foreign(const struct stat *info, int folder_fd);
/* Is it a third user's, which that owner may not write? Nor must root do that for a run. */
bool file_is_foreign_to_write(const struct stat *info, int folder_fd);

/* An O_PATH descriptor of the folder that holds `path`. */
int file_open_parent(int top, const char *path);
/* Opens a regular file for reading. With `is_ours`, whatever mode the run has left it in. */
int file_open(int top, const char *path, bool is_ours);
/* Adds a regular file's content, or a link's target. */
int file_read(int top, const char *path, const struct file_state *state, bool is_ours,
              struct buf *into);
/* Those two give -ESTALE if there is no longer such a thing. This says so of the run's tree. */
int file_refuse_unsteady(const char *path, struct err *err);
/* Copies a file into an empty one, sharing blocks where it can, and keeping holes. */
int file_copy(int from, int to, const struct stat *info);
/* Gives the owner `rights` over a folder of the run's tree, if it lacks them. */
void file_unlock_folder(int parent, const char *name, mode_t rights);
