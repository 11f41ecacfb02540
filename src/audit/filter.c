#include "audit/filter.h"

#include "base/member.h"

#include <string.h>

void filter_free(struct filter *filter)
{
    strlist_free(&filter->agents);
    strlist_free(&filter->tenants);
    strlist_free(&filter->sessions);
    strlist_free(&filter->request_ids);
    strlist_free(&filter->hashes);
    strlist_free(&filter->trace_ids);
    strlist_free(&filter->metadata);
}

static bool starts_with(struct bytes text, const char *prefix)
{
    return strlen(prefix) <= text.len && strncasecmp(text.data, prefix, strlen(prefix)) == 0;
}

static bool any_of(const struct strlist *wanted, struct bytes value,
                   bool (*matches)(struct bytes, const char *))
{
    if (!wanted->count)
        return true;
    AUTO_BUF scratch = buf_with_max(value.len);
    struct bytes text = entry_text(value, &scratch);
    for (size_t i = 0; i < wanted->count; i++)
        if (matches(text, wanted->items[i]))
            return true;
    return false;
}

static bool has_pairs(const struct strlist *wanted, struct bytes metadata)
{
    if (!wanted->count || metadata.len <= strlen("{}"))
        return !wanted->count;
    json_auto_t *pairs = json_loadb(metadata.data, metadata.len, 0, NULL);
    for (size_t i = 0; i < wanted->count; i++) {
        size_t len = strcspn(wanted->items[i], "=");
        AUTO_FREE char *name = mem_copy(wanted->items[i], len);
        if (!member_is(pairs, name, wanted->items[i] + len + 1))
            return false;
    }
    return true;
}

bool filter_matches(const struct filter *filter, const struct entry *entry)
{
    struct bytes violations = entry->violations, first;
    return entry->time_ms >= filter->since_ms && entry->time_ms < filter->until_ms &&
           (!filter->statuses || filter->statuses >> entry->status & 1) &&
           (!filter->has_violations || entry_next_item(&violations, &first)) &&
           any_of(&filter->agents, entry->agent_id, bytes_equal) &&
           any_of(&filter->tenants, entry->tenant, bytes_equal) &&
           any_of(&filter->sessions, entry->session_id, bytes_equal) &&
           any_of(&filter->request_ids, entry->request_id, bytes_equal) &&
           any_of(&filter->hashes, entry->code_sha256, starts_with) &&
           any_of(&filter->trace_ids, entry->trace_id, starts_with) &&
           has_pairs(&filter->metadata, entry->metadata);
}
