/* What the kernel tells of a tree of folders, through inotify: which files may have changed, or
 * that only a walk can say. Its queue is read on demand. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct folder_watch;

/* NULL if the user has no inotify instance left. */
struct folder_watch *folder_watch_new(void);
/* The kernel takes some milliseconds over it. Accepts NULL. */
void folder_watch_free(struct folder_watch *watch);

/* A walk adds each folder before it reads it. Those that it did not add are dropped at its end. */
void folder_watch_begin_walk(struct folder_watch *watch);
void folder_watch_add(struct folder_watch *watch, const char *path, int fd);
/* False if the watch is of no use: there are too many folders, or one is on a file system that can
 * change without our kernel's knowing. */
bool folder_watch_end_walk(struct folder_watch *watch);

/* Reads the queue. When `brief`, false if it is long. */
bool folder_watch_read(struct folder_watch *watch, bool brief);
bool folder_watch_needs_walk(const struct folder_watch *watch);
void folder_watch_demand_walk(struct folder_watch *watch);
/* A file that a walk found changed may still be mapped, with no word of it in the queue. */
void folder_watch_suspect(struct folder_watch *watch, const char *path);
size_t folder_watch_count_suspects(const struct folder_watch *watch);
/* Calls `look` for each file that may have changed. If that returns false, a walk is needed. */
void folder_watch_check_suspects(struct folder_watch *watch,
                                 bool (*look)(void *context, const char *path), void *context);
