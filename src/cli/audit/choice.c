#include "cli/audit/choice.h"

#include "audit/stamp.h"
#include "base/layer.h"
#include "policy/amounts.h"
#include "policy/spelling.h"

#include <string.h>
#include <time.h>

void audit_choice_free(struct choice *choice)
{
    strlist_free(&choice->statuses);
    filter_free(&choice->filter);
}

static int parse_time(const char *flag, const char *text, int64_t *ms, struct err *err)
{
    uint64_t ago_ms;
    if (!text || stamp_parse(bytes_of(text), ms))
        return 0;
    /* A bare number is as likely a year as a count of seconds. */
    if (text[strspn(text, "0123456789.")] && policy_parse_duration(text, &ago_ms, NULL) == 0 &&
        ago_ms != UNLIMITED) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        *ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 - (int64_t)ago_ms;
        return 0;
    }
    return err_set(err, -EINVAL,
                   "%s: '%s' is not a time; write 2026-03-01, 2026-03-01T12:00:00Z or 24h", flag,
                   text);
}

static int add_status(struct filter *filter, const char *name, struct err *err)
{
    AUTO_BUF known = buf_with_max(KIB);
    for (size_t i = 0; i < STATUS_OTHER; i++) {
        buf_printf(&known, "%s%s", i ? ", " : "", status_names[i]);
        if (spelling_same(name, status_names[i])) {
            filter->statuses |= 1U << i;
            return 0;
        }
    }
    return err_set(err, -EINVAL, "--status: '%s' is not one of %s", name, known.data);
}

static int settle(struct choice *choice, struct err *err)
{
    struct filter *filter = &choice->filter;
    filter->until_ms = INT64_MAX;
    int rc = parse_time("--since", choice->since, &filter->since_ms, err);
    if (rc == 0)
        rc = parse_time("--until", choice->until, &filter->until_ms, err);
    if (rc == 0 && choice->since && filter->since_ms > filter->until_ms)
        rc = err_set(err, -EINVAL, "--since is later than --until");
    for (size_t i = 0; rc == 0 && i < choice->statuses.count; i++)
        rc = add_status(filter, choice->statuses.items[i], err);
    for (size_t i = 0; rc == 0 && i < filter->hashes.count; i++) {
        const char *hash = filter->hashes.items[i];
        if (!hash[0] || hash[strspn(hash, "0123456789abcdefABCDEF")])
            rc = err_set(err, -EINVAL, "--hash: '%s' is not hexadecimal", hash);
    }
    for (size_t i = 0; rc == 0 && i < filter->metadata.count; i++)
        if (!strchr(filter->metadata.items[i], '='))
            rc = err_set(err, -EINVAL, "--metadata: '%s' is not NAME=VALUE",
                         filter->metadata.items[i]);
    return rc;
}

int audit_choice_open(struct choice *choice, const struct options *options, bool follow,
                      struct logs *logs, struct err *err)
{
    struct logs_order order = {options, choice->config, &choice->filter.tenants, follow};
    int rc = settle(choice, err);
    return rc < 0 ? rc : logs_open(logs, order, err);
}

static void describe_list(struct buf *text, const char *what, const struct strlist *names)
{
    AUTO_FREE char *joined = strlist_join(names, ", ");
    if (names->count)
        buf_printf(text, "; only %s %s", what, joined);
}

void audit_choice_describe(const struct choice *choice, struct buf *text)
{
    const struct filter *filter = &choice->filter;
    char stamp[STAMP_SIZE];
    describe_list(text, "tenant", &filter->tenants);
    describe_list(text, "agent", &filter->agents);
    describe_list(text, "with", &filter->metadata);
    if (choice->since)
        buf_printf(text, "; since %s", stamp_format(stamp, STAMP_RFC3339, filter->since_ms));
    if (choice->until)
        buf_printf(text, "; until %s", stamp_format(stamp, STAMP_RFC3339, filter->until_ms));
}
