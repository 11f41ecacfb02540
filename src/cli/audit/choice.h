#pragma once

#include "audit/filter.h"
#include "base/err.h"
#include "cli/audit/logs.h"

/* The options that choose records. A command's own structure starts with this. */
struct choice {
    const char *config;
    const char *since;
    const char *until;
    struct strlist statuses;
    struct filter filter;
};

#define AUDIT_CHOICE(field) offsetof(struct choice, field)
// clang-format off
#define AUDIT_CHOICE_FLAGS \
    AUDIT_CONFIG_FLAG(AUDIT_CHOICE(config)), \
    {"since", 0, FLAG_TEXT, AUDIT_CHOICE(since), "TIME", \
     "from this time on: a date, an RFC 3339 time, or how long ago, such as 24h"}, \
    {"until", 0, FLAG_TEXT, AUDIT_CHOICE(until), "TIME", "before this time"}, \
    {"agent", 0, FLAG_LIST, AUDIT_CHOICE(filter.agents), "ID", "of this agent; may repeat"}, \
    {"tenant", 0, FLAG_LIST, AUDIT_CHOICE(filter.tenants), "NAME", "of this tenant; may repeat"}, \
    {"metadata", 0, FLAG_LIST, AUDIT_CHOICE(filter.metadata), "NAME=VALUE", \
     "with this in its metadata; if repeated, with all of them"}
// clang-format on

void audit_choice_free(struct choice *choice);
/* Turns the options' text into the filter, and opens the logs. */
int audit_choice_open(struct choice *choice, const struct options *options, bool follow,
                      struct logs *logs, struct err *err);
/* Adds what those flags chose, such as "; only agent coder". */
void audit_choice_describe(const struct choice *choice, struct buf *text);
