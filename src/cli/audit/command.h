/* What the `fumehood audit` commands share. */
#pragma once

#include "audit/filter.h"
#include "audit/reader.h"
#include "cli/options.h"

/* The options that choose records. A command's own structure starts with this. */
struct choice {
    const char *since;
    const char *until;
    struct strlist statuses;
    struct filter filter;
};

#define AUDIT_CHOICE(field) offsetof(struct choice, field)
// clang-format off
#define AUDIT_CHOICE_FLAGS \
    {"since", 0, FLAG_TEXT, AUDIT_CHOICE(since), "TIME", \
     "from this time on: a date, an RFC 3339 time, or how long ago, such as 24h"}, \
    {"until", 0, FLAG_TEXT, AUDIT_CHOICE(until), "TIME", "before this time"}, \
    {"agent", 0, FLAG_LIST, AUDIT_CHOICE(filter.agents), "ID", "of this agent; may repeat"}, \
    {"tenant", 0, FLAG_LIST, AUDIT_CHOICE(filter.tenants), "NAME", "of this tenant; may repeat"}
// clang-format on

#define AUDIT_FILES_HELP                                                                           \
    "Each FILE is read with the files that it was rotated to; - is standard input. With none, "    \
    "it is the log that the policy names."

void audit_choice_free(struct choice *choice);
/* Turns the options' text into the filter. */
int audit_choice_settle(struct choice *choice, struct err *err);
/* `key_file` may be NULL; it gets the policy's, if any, for the caller to free. */
int audit_open_logs(const struct options *options, bool follow, struct readers *readers,
                    char **key_file, struct err *err);

struct walk {
    const struct filter *filter;
    void (*visit)(void *context, const struct entry *entry);
    void *context;
    uint64_t skipped_lines;
    bool stopped; /* `visit` may set it */
};

/* Visits the matching records that the log holds now. */
int audit_walk(struct reader *reader, struct walk *walk, struct err *err);
void audit_warn_of_skipped(uint64_t lines);

/* Gathers lines for standard output. */
struct printer {
    struct buf text;
    struct buf scratch;
    int status; /* of the first write that failed */
};

struct printer audit_printer(void);
/* Adds a record's value, or "-" if it has none, so that it can't break a line or a column. */
void audit_print_value(struct printer *printer, struct bytes value);
/* Adds a run's error; for an action, its kind, paths, reason and error. */
void audit_print_remark(struct printer *printer, const struct entry *entry);
/* Adds JSON from a record, as printable ASCII. */
void audit_print_json(struct printer *printer, struct bytes json);
void audit_end_line(struct printer *printer);
void audit_flush(struct printer *printer);
/* Returns the status. */
int audit_printer_close(struct printer *printer);

int audit_verify(int argc, char **argv);
int audit_query(int argc, char **argv);
int audit_alerts(int argc, char **argv);
int audit_report(int argc, char **argv);
