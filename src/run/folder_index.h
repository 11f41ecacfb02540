/* A folder's tree, brought up to date on demand, for all the runs in that folder at once. Whatever
 * is found to differ goes into the log of each.
 *
 * Any thread may call. When asked to be `brief`, a function neither waits nor does more than a
 * little work, and returns false if that was not enough. */
#pragma once

#include "run/change_log.h"

/* As many names or changes as it is brief to look at. */
#define FOLDER_INDEX_BRIEF 256

enum folder_index_kind {
    FOLDER_INDEX_EMPTY,   /* of a folder that is known to be empty now */
    FOLDER_INDEX_WALKED,  /* every refresh is a walk */
    FOLDER_INDEX_WATCHED, /* through inotify, where that can be had and trusted */
};

struct folder_index;

struct folder_index *folder_index_new(enum folder_index_kind kind);
/* One that is walked, as folder_tree_start_from() says. Nothing about it is brief. */
struct folder_index *folder_index_of_overlay(const struct origin *origin);
/* Slow for a large or watched one. Accepts NULL. */
void folder_index_free(struct folder_index *index);

/* The functions below are called between these two. */
bool folder_index_lock(struct folder_index *index, bool brief);
void folder_index_unlock(struct folder_index *index);

/* `top` is any descriptor of the folder. A walk stops after `max_names`. */
bool folder_index_refresh(struct folder_index *index, int top, size_t max_names, bool brief);
/* Files may have been written under names outside the folder, of which no watch tells. */
void folder_index_doubt_links(struct folder_index *index);
const struct folder_tree *folder_index_tree(const struct folder_index *index);

/* Holds the log and writes in it, until it is detached or everyone else has released it. */
void folder_index_attach(struct folder_index *index, struct change_log *log);
void folder_index_detach(struct folder_index *index, const struct change_log *log);
