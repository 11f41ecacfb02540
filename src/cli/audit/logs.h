/* The logs that a command line names, and the records in them. */
#pragma once

#include "audit/filter.h"
#include "audit/reader.h"
#include "cli/options.h"

#define AUDIT_FILES_HELP                                                                           \
    "Each FILE is read with the files that it was rotated to; - is standard input. With none, "    \
    "it reads the log of every tenant in --config, or else the log that the policy names."

#define AUDIT_CONFIG_FLAG(offset)                                                                  \
    {                                                                                              \
        "config", 0, FLAG_TEXT, offset, "FILE", "a server's configuration, for its tenants' logs"  \
    }

struct logs_order {
    const struct options *options;
    const char *config;            /* may be NULL */
    const struct strlist *tenants; /* those that are asked about; may be NULL */
    bool follow;
};

struct logs {
    struct readers readers;
    struct strlist unread; /* tenants whose logs are not among them */
    bool has_missing;      /* one of those is a file that is not there */
    struct strlist
        unseen;        /* tenants that were asked about, and that nothing shows to be here yet */
    bool are_named;    /* the caller chose the files, and no config says who the tenants are */
    json_t *key_files; /* each log's, by its path; under "", those that hold for any log */
    uint64_t skipped_lines;
};

#define AUTO_LOGS CLEANUP(logs_close) struct logs

int logs_open(struct logs *logs, struct logs_order order, struct err *err);
void logs_close(struct logs *logs);
/* Adds the key files that the policies name for that log. */
void logs_add_key_files(const struct logs *logs, const struct reader *reader,
                        struct strlist *paths);

struct visitor {
    const struct filter *filter;
    bool (*visit)(void *context, const struct entry *entry); /* returns whether to go on */
    void *context;
};

/* Visits the matching records that one of them holds now. Fails for a file that is no log at all,
 * lest that pass for one with nothing to report. */
int logs_walk(struct logs *logs, struct reader *reader, struct visitor visitor, struct err *err);
/* After all have been walked: fails for a tenant whose records, if it has any, are elsewhere.
 * In files that the caller named it may just have been idle, so that is only a warning. */
int logs_check_tenants(const struct logs *logs, struct err *err);
void logs_warn_of_skipped(const struct logs *logs);
