#include "e2b/route_listing.h"

#include "e2b/paging.h"
#include "e2b/sandbox.h"
#include "e2b/wire.h"

#include <string.h>

/* Each is "" if it is not asked for. */
struct filter {
    char *metadata, *state, *template, *started_after;
    int64_t started_after_ms;
};

static void filter_free(struct filter *filter)
{
    free(filter->metadata);
    free(filter->state);
    free(filter->template);
    free(filter->started_after);
}

/* False after refusing the call. */
static bool read_filter(struct api_call *call, struct filter *filter)
{
    if (!(filter->metadata = api_query(call, "metadata")) ||
        !(filter->state = api_query(call, "state")) ||
        !(filter->template = api_query(call, "template")) ||
        !(filter->started_after = api_query(call, "startedAfter")))
        return false;
    struct err err;
    bool matches;
    int rc = e2b_match_metadata(filter->metadata, NULL, &matches, &err);
    if (*filter->started_after && !e2b_read_time(filter->started_after, &filter->started_after_ms))
        rc = err_refuse(&err, ERR_INVALID, "startedAfter must be a time as in RFC 3339");
    if (rc < 0)
        api_fail(call, &err);
    return rc == 0;
}

static bool passes(const struct filter *filter, const struct e2b_facts *facts)
{
    bool matches;
    e2b_match_metadata(filter->metadata, facts->metadata, &matches, NULL);
    return matches && facts->started_us / 1000 >= filter->started_after_ms &&
           (!*filter->state || strstr(filter->state, facts->paused ? "paused" : "running")) &&
           (!*filter->template || strcmp(filter->template, facts->terms.template) == 0);
}

static void reply(struct api_call *call)
{
    CLEANUP(filter_free) struct filter filter = {0};
    CLEANUP(e2b_page_free) struct e2b_page page = {0};
    if (!read_filter(call, &filter))
        return;
    for (const struct e2b_sandbox *each = NULL; (each = e2b_next(api_site(call)->e2b, each));) {
        const struct e2b_facts *facts = e2b_facts(each);
        if (e2b_tenant(each) == api_tenant(call) && (facts->paused || e2b_session(each, NULL)) &&
            passes(&filter, facts))
            e2b_page_add(&page, facts->started_us, e2b_facts_show(facts));
    }
    e2b_page_reply(&page, call);
}

static void on_listed(void *call, struct e2b_sandbox *none, const struct err *err)
{
    (void)none;
    if (err)
        api_fail(call, err);
    else if (api_connection(call))
        reply(call);
    else
        api_finish(call, false);
}

void e2b_route_list(struct api_call *call)
{
    e2b_ask(api_site(call)->e2b, api_tenant(call), PAUSED_LIST, NULL,
            (struct e2b_reply){on_listed, call});
}
