#include "cli/audit/logs.h"

#include <inttypes.h>

int audit_open_logs(const struct options *options, bool follow, struct readers *readers,
                    char **key_file, struct err *err)
{
    AUTO_POLICY policy = NULL;
    AUTO_STRLIST paths = {0};
    strlist_add_all(&paths, &options->operands);
    bool has_policy = options->policy_file || options->profile || options->settings.count;
    if ((has_policy || !paths.count) && options_policy(options, &policy, err) < 0)
        return -EINVAL;
    if (policy && key_file)
        *key_file = mem_strdup(policy->audit.key_file);
    if (policy && !paths.count && policy->audit.sink[0] != '/')
        return err_set(err, -EINVAL, "the audit sink is %s, which can't be read back: name a file",
                       policy->audit.sink);
    if (policy && !paths.count)
        strlist_add(&paths, policy->audit.sink);
    return readers_open(readers, &paths, follow, err);
}

int audit_walk(struct reader *reader, struct visitor visitor, uint64_t *skipped, struct err *err)
{
    struct bytes line;
    struct entry entry;
    uint64_t counts[ENTRY_FOREIGN + 1] = {0};
    int rc;
    while ((rc = reader_next(reader, &line, err)) > 0) {
        enum entry_kind kind = entry_scan(line, &entry);
        counts[kind]++;
        if (kind == ENTRY_RECORD && filter_matches(visitor.filter, &entry) &&
            !visitor.visit(visitor.context, &entry))
            break;
    }
    if (rc == 0 && counts[ENTRY_FOREIGN] && !counts[ENTRY_RECORD] && !reader_follows(reader))
        return err_set(err, -EBADMSG,
                       "%s is not an audit log: none of its lines is a record in UTF-8",
                       reader_name(reader));
    *skipped += counts[ENTRY_TORN] + counts[ENTRY_FOREIGN];
    return rc < 0 ? rc : 0;
}

void audit_warn_of_skipped(uint64_t lines)
{
    if (lines)
        err_log("lines skipped as torn or not records: %" PRIu64, lines);
}
