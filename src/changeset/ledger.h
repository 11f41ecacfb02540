/* A list of paths, each with a state in the run's tree and one in the host's folder. A set keeps
 * its baseline, its pending changes and the journal of an apply in this form. */
#pragma once

#include "base/err.h"
#include "changeset/file_state.h"

#define LEDGER_MAX 2000000

struct ledger_entry {
    char *path;
    struct file_state tree, host;
};

/* A zeroed one is empty. */
struct ledger {
    struct ledger_entry *entries;
    size_t count;
    size_t path_bytes;
};

#define AUTO_LEDGER CLEANUP(ledger_free) struct ledger

void ledger_free(struct ledger *ledger);
/* ERR_TOO_LARGE past LEDGER_MAX entries, or 256 MiB of paths. */
int ledger_add(struct ledger *ledger, const char *path, struct file_state tree,
               struct file_state host, struct err *err);
/* A folder then comes before all that is in it. */
void ledger_sort(struct ledger *ledger);

/* These two are for a sorted one. */
struct ledger_entry *ledger_find(const struct ledger *ledger, const char *path);
/* The entries inside a folder are those from `*first` to before the one returned. */
size_t ledger_inside(const struct ledger *ledger, const char *folder, size_t *first);

/* -ENOENT if the set has no such file. */
int ledger_read(int set_fd, const char *name, struct ledger *ledger, struct err *err);
int ledger_write(int set_fd, const char *name, const struct ledger *ledger, bool durably,
                 struct err *err);
