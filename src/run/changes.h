/* What a run did to its workspace. These block, and any thread may call them, one at a time for one
 * run. When asked to be `brief` they do little work, and say so if that was not enough: the same
 * call is then to be made again, off the loop. */
#pragma once

#include "run/change_report.h"
#include "run/index_cache.h"
#include "run/workspace.h"

struct changes_order {
    struct index_cache *cache; /* NULL in an engine that serves one run */
    bool writes_elsewhere;     /* on the host, where a file may have another name */
    uint64_t content_bytes;    /* how much content to return; 0 is none */
};

struct changes;

/* Changes count from here. NULL if it could not be brief. */
struct changes *changes_begin(const struct workspace *workspace, struct changes_order order,
                              bool brief);
/* We put this at `path` ourselves, and only what happens to it later counts. Accepts NULL. */
void changes_give(struct changes *changes, const char *path, struct file_stamp stamp);
/* Fills `list`, once. False if it could not be brief. */
bool changes_end(struct changes *changes, bool brief, struct change_list *list);
/* Accepts NULL. */
void changes_free(struct changes *changes);
