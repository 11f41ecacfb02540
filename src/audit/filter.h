/* Chooses records. A list that is empty lets everything through; otherwise any entry may match. */
#pragma once

#include "audit/entry.h"
#include "base/strlist.h"

struct filter {
    int64_t since_ms; /* inclusive */
    int64_t until_ms; /* exclusive */
    struct strlist agents;
    struct strlist tenants;
    struct strlist sessions;
    struct strlist request_ids;
    struct strlist hashes;    /* starts of code_sha256, in either case */
    struct strlist trace_ids; /* likewise, of trace_id */
    struct strlist metadata;  /* NAME=VALUE; unlike the others, every entry must match */
    unsigned statuses;        /* 1 << status; 0 is all */
    bool has_violations;
};

void filter_free(struct filter *filter);
bool filter_matches(const struct filter *filter, const struct entry *entry);
