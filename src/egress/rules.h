/* Holds a request against network.rules. */
#pragma once

#include "base/frame.h"
#include "egress/target.h"
#include "http/parse.h"
#include "policy/fields.h"

struct rules {
    struct request_rule *items;
    size_t count;
};

static inline struct rules rules_of(const struct policy *policy)
{
    return (struct rules){policy->network.rules, policy->network.rule_count};
}

bool rules_apply_to(const struct rules *rules, const struct target *target);
/* Has it a header that a server may act on in place of its method or its path? */
bool rules_is_overridden(const struct http_request *request);
/* May the request pass? `path` is its path, without the query. Where that decides, `*normal` gets
 * the form that was judged, which is the one to send; the caller frees it. */
bool rules_allow(const struct rules *rules, const struct target *target,
                 const struct http_request *request, struct bytes path, char **normal);
/* What they allow at `target`, in words. The caller frees it. */
char *rules_describe(const struct rules *rules, const struct target *target);

/* To and from the pairs of a frame, among others. What is read is never freed. */
void rules_write(const struct rules *rules, struct buf *frame);
void rules_read(const struct frame *frame, struct rules *out);
