/* Where a path really leads, and what decides that. */
#pragma once

#include "base/strlist.h"

struct path_trace {
    struct strlist links;   /* each on the way, */
    struct strlist targets; /* and what it says */
    struct strlist turns;   /* each folder that the way leaves by ".." */
    char *end;              /* the real path, or that of the first part that can't be reached */
    int error;              /* then why, as an errno; else 0 */
};

#define AUTO_TRACE CLEANUP(path_trace_free) struct path_trace

struct path_trace path_trace(const char *path);
/* For a path that a run may have made: forty links can lead through 80,000 names. This gives up
 * with ENAMETOOLONG after more than any honest path has. */
struct path_trace path_trace_short(const char *path);
void path_trace_free(struct path_trace *trace);
/* Lists all that decides where a path leads: its links, its turns, and last its end. */
void path_trace_stops(const char *path, struct strlist *stops);
/* Adds the top-level folders that stand for "/", which can't be mounted over. Returns 0 or a
 * negative errno. */
int path_trace_root(struct strlist *paths);
