/* What a folder held when it was last looked at: its names, to any depth, each with a stamp. Code
 * in a sandbox chose them, so no link is followed and the memory is bounded. It holds no
 * descriptor: each call is given one of the top folder. Not thread-safe. */
#pragma once

#include "pool/origin.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum stamp_kind { STAMP_UNKNOWN, STAMP_ABSENT, STAMP_FILE, STAMP_LINK, STAMP_FOLDER, STAMP_OTHER };

/* Of a folder, only the kind. Times are in nanoseconds. */
struct file_stamp {
    uint64_t inode;
    uint64_t size;
    int64_t modified;
    int64_t changed;
    enum stamp_kind kind;
    bool has_other_names;
};

struct file_stamp file_stamp_of(const struct statx *info);

struct folder_tree;

struct folder_tree_hooks {
    /* A name is not what it was. `before` is STAMP_UNKNOWN if its folder was never read whole. */
    void (*differs)(void *context, const char *path, const struct file_stamp *before,
                    const struct file_stamp *now);
    /* A walk is about to read this folder. The top one is "". */
    void (*enters)(void *context, const char *path, int fd);
    void *context;
};

/* A folder that the last walk could not see all of. */
struct folder_gap {
    char *path;
    int code;        /* an errno; ENAMETOOLONG if it is too deep */
    int64_t shut_at; /* since when nobody with our rights can have entered it, or INT64_MAX */
};

struct folder_survey {
    const struct folder_gap *gaps; /* the first few */
    size_t gap_count;
    size_t more_gaps;
    size_t names;  /* that the walk came to */
    size_t linked; /* of those, files that have other names too */
    bool cut;      /* there were more than it was allowed, or had memory for */
};

struct folder_tree *folder_tree_new(struct folder_tree_hooks hooks, bool empty);
/* For a new tree of an overlay, which is only ever walked. A folder is then not read until
 * something in it has changed, and until then it held what the origin holds. */
void folder_tree_start_from(struct folder_tree *tree, const struct origin *origin);
void folder_tree_free(struct folder_tree *tree);

/* Reads every folder again, up to `max_names`. */
void folder_tree_walk(struct folder_tree *tree, int top, size_t max_names);
/* Of the last walk, and valid until the next. */
struct folder_survey folder_tree_survey(const struct folder_tree *tree);
/* Looks at one file again. False if that takes a walk, as for a folder. */
bool folder_tree_look(struct folder_tree *tree, int top, const char *path);
struct file_stamp folder_tree_find(const struct folder_tree *tree, const char *path);
/* Python's caches and our own files are left out. `folder` is "" at the top. */
bool folder_tree_ignores(const char *folder, const char *name);
