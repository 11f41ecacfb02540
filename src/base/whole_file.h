/* Writes a file whole or not at all: as a draft beside it, which takes the name once it is
 * complete. No link is followed. Failures are negative errnos. */
#pragma once

#include "base/codec.h"

#define WHOLE_FILE_PREFIX ".fumehood-draft-"

/* The draft's name, in a folder that the caller holds. */
struct whole_file {
    char draft[sizeof WHOLE_FILE_PREFIX + CODEC_UUID_SIZE];
};

/* Makes a draft, and returns a descriptor for writing it. Where `name` is a regular file, the draft
 * gets its mode and, if we may give it, its owner. Fails if that file is a mount point (-EBUSY) or
 * is not ours to write, or if `name` is a folder. `name` may be NULL. */
int whole_file_begin(struct whole_file *file, int folder, const char *name);
/* The same for a symbolic link, which is whole at once. Returns 0. */
int whole_file_begin_link(struct whole_file *file, int folder, const char *name,
                          const char *target);
/* Closes the descriptor. A network file system may only now say that there was no room. */
int whole_file_close(int *fd);
/* Gives the draft the name, in place of whatever has it. */
int whole_file_replace(struct whole_file *file, int folder, const char *name);
/* The same, but -EEXIST if the name is taken. */
int whole_file_add(struct whole_file *file, int folder, const char *name);
/* Removes the draft, if there is one. */
void whole_file_discard(struct whole_file *file, int folder);

/* An empty file in `folder` that has no name, so that a crash leaves nothing behind. */
int whole_file_nameless(const char *folder);
