/* The interpreter's memory image: its variables, threads and open files, for another sandbox to go
 * on from. The engine never looks into one. docs/snapshot-format.md has the format and the frames.
 *
 * The caller holds the session's gate exclusively. `done` is called exactly once, perhaps within
 * the call, and even if the box ends first. */
#pragma once

#include "session/parts.h"

/* Borrowed for the length of `done`. The texts come from the sandbox: they are bounded and clean,
 * and may be lies. */
struct image_outcome {
    const char *lost; /* NULL on success; otherwise why the variables don't come along */
    const struct strlist *warnings; /* what does not come along, though the variables do */
    const char *interpreter;        /* what the image is of, for people to read; may be empty */
    bool has_threads;               /* Python threads were alive, so the state will move on */
    bool is_shortage;               /* of ours: nothing need be lost, if the call is made again */
};

struct image_reply {
    void (*done)(void *context, const struct image_outcome *outcome);
    void *context;
};

/* Has the interpreter, which must be usable, write its image to `fd`, which is taken. It is written
 * from front to back, so a pipe will do. After a failure, what was written is of no use.
 *
 * The interpreter's threads stand still from the moment of the image until image_release(), so that
 * files which are copied meanwhile belong to that moment too. */
void image_save(const struct session_parts *parts, int fd, struct image_reply reply);
/* After every image_save(), whatever its outcome. */
void image_release(const struct session_parts *parts);

/* In a session that has run nothing yet, has no interpreter, and has its files in place: makes the
 * image its interpreter. `fd` is taken; it reads a regular file, and is closed before any of the
 * image's code runs. The file must not change while the session lasts. The image is held against
 * this sandbox's interpreter, packages and processor. If it is lost, the next step gets a fresh
 * interpreter. */
void image_restore(const struct session_parts *parts, int fd, bool reseed,
                   struct image_reply reply);
