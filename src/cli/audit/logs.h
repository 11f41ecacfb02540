/* The logs that a command line names, and the records in them. */
#pragma once

#include "audit/filter.h"
#include "audit/reader.h"
#include "cli/options.h"

#define AUDIT_FILES_HELP                                                                           \
    "Each FILE is read with the files that it was rotated to; - is standard input. With none, "    \
    "it is the log that the policy names."

/* `key_file` may be NULL; it gets the policy's, if any, for the caller to free. */
int audit_open_logs(const struct options *options, bool follow, struct readers *readers,
                    char **key_file, struct err *err);

struct visitor {
    const struct filter *filter;
    bool (*visit)(void *context, const struct entry *entry); /* returns whether to go on */
    void *context;
};

/* Visits the matching records that the log holds now, and adds its other lines to `skipped`. Fails
 * for a file that is no log at all, lest that pass for one with nothing to report. */
int audit_walk(struct reader *reader, struct visitor visitor, uint64_t *skipped, struct err *err);
void audit_warn_of_skipped(uint64_t lines);
