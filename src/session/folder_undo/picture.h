/* What a folder of a session held at one moment. Under review, only what differs from its origin is
 * copied; the rest can be had from there again. Code in the sandbox controls every name, and may be
 * at work meanwhile, so no link is followed. Failures are negative errnos. */
#pragma once

#include "run/workspace.h"
#include "session/folder_undo/copies.h"

/* A name in it: a plain value. */
struct picture {
    char *name;
    mode_t mode;
    off_t size;
    struct timespec modified;
    struct timespec changed; /* zero if it was too fresh to be sure by */
    ino_t inode;
    ino_t open_as;            /* its inode, if the paused interpreter has it open; else 0 */
    bool is_written;          /* by that, which may leave no new stamp */
    ino_t twin_of;            /* its first inode, if it had other names; else 0 */
    char *target;             /* of a link */
    struct copy *copy;        /* of a file, unless that was as in the origin */
    bool is_unread;           /* a folder that was as in the origin */
    bool is_closed;           /* a folder that neither we nor the run may enter */
    bool has_twins;           /* of the top: some file in it has */
    struct picture *children; /* by name */
    size_t count;
};

/* One walk of the workspace. */
struct picture_walk {
    const struct workspace *workspace;
    struct copies *copies;
    struct timespec began;         /* no file that has changed since is as in the origin */
    const struct strlist *writing; /* inode numbers of files that may change with no new stamp */
    const struct strlist *reading; /* and of the others that are open */
    struct buf path;               /* where it is, or failed */
    size_t names;
    bool has_twins;
    struct timespec now; /* as the walk began */
};

int picture_take(struct picture_walk *walk, struct picture *top);
/* Gives an unread folder, which is at the walk's path, the origin's names. */
int picture_recall(struct picture_walk *walk, struct picture *folder);
struct picture *picture_find(const struct picture *folder, const char *name);
void picture_free(struct picture *picture, struct copies *copies);

/* For walks. The first returns the length to go back to. */
size_t picture_walk_enter(struct picture_walk *walk, const char *name);
int picture_walk_list(int folder, struct strlist *names);
bool picture_is_later(struct timespec left, struct timespec right);
bool picture_same_time(struct timespec left, struct timespec right);
