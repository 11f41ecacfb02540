#include "cli/audit/logs.h"

#include "audit/logfile.h"
#include "base/codec.h"
#include "service/config.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static void note_key_file(struct logs *logs, const char *log, const char *key_file)
{
    if (!key_file)
        return;
    if (!json_object_get(logs->key_files, log))
        json_object_set_new_nocheck(logs->key_files, log, json_array());
    json_array_append_new(json_object_get(logs->key_files, log), json_string_nocheck(key_file));
}

static void forget(struct strlist *list, struct bytes text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (bytes_equal(text, list->items[i])) {
            free(list->items[i]);
            memmove(&list->items[i], &list->items[i + 1], (list->count-- - i) * sizeof(char *));
            return;
        }
    }
}

static int find_policys_log(struct logs *logs, const struct options *options, struct strlist *paths,
                            struct err *err)
{
    AUTO_POLICY policy = NULL;
    if (paths->count && !options->policy_file && !options->profile && !options->settings.count)
        return 0;
    if (options_policy(options, &policy, err) < 0)
        return -EINVAL;
    note_key_file(logs, "", policy->audit.key_file);
    if (!paths->count && policy->audit.sink[0] != '/')
        return err_set(err, -EINVAL, "the audit sink is %s, which can't be read back: name a file",
                       policy->audit.sink);
    if (!paths->count)
        strlist_add(paths, policy->audit.sink);
    return 0;
}

static int check_readable(const struct tenant_config *tenant, bool follow, struct err *err)
{
    const char *sink = tenant->policy->audit.sink, *name = tenant->name ? tenant->name : "local";
    if (sink[0] != '/')
        return err_set(err, -EINVAL, "tenant %s's audit sink is %s, which can't be read back", name,
                       sink);
    AUTO_STRLIST rotated = {0};
    if (follow || access(sink, F_OK) == 0 || errno != ENOENT)
        return 0;
    logfile_add_rotated(sink, &rotated);
    return rotated.count ? 0
                         : err_set(err, -ENOENT, "tenant %s has no audit log at %s", name, sink);
}

/* Fails only for a tenant that was asked about. */
static int add_tenants_log(struct logs *logs, struct logs_order order,
                           const struct tenant_config *tenant, struct strlist *paths,
                           struct err *err)
{
    const char *name = tenant->name ? tenant->name : "local";
    bool asks = order.tenants && order.tenants->count;
    int rc = check_readable(tenant, order.follow, err);
    if (rc < 0 && asks)
        return strlist_has(order.tenants, name) ? rc : 0;
    if (rc < 0) {
        err_log("left out: %s", err->text);
        strlist_add(&logs->unread, name);
        logs->has_missing |= rc == -ENOENT;
        return 0;
    }
    strlist_add_unique(paths, tenant->policy->audit.sink);
    if (tenant->name)
        forget(&logs->unseen, bytes_of(name));
    return 0;
}

static int find_tenants_logs(struct logs *logs, struct logs_order order, struct strlist *paths,
                             struct err *err)
{
    struct policy_sources flags = options_sources(order.options);
    AUTO_DOCUMENT document = {0};
    struct config config;
    if (document_load(order.config, &document, err) < 0 ||
        config_inspect(&document, &flags, &config, err) < 0)
        return -EINVAL;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < config.tenant_count; i++) {
        const struct policy *policy = config.tenants[i].policy;
        AUTO_FREE char *log = logfile_resolve(policy->audit.sink);
        note_key_file(logs, log, policy->audit.key_file);
        if (!order.options->operands.count)
            rc = add_tenants_log(logs, order, &config.tenants[i], paths, err);
    }
    config_free(&config);
    if (rc == 0 && !paths->count)
        return err_set(err, -ENOENT, "%s names no audit log that can be read", order.config);
    return rc;
}

int logs_open(struct logs *logs, struct logs_order order, struct err *err)
{
    AUTO_STRLIST paths = {0};
    strlist_add_all(&paths, &order.options->operands);
    logs->key_files = json_object();
    logs->are_named = paths.count && !order.config;
    for (size_t i = 0; order.tenants && i < order.tenants->count; i++)
        strlist_add_unique(&logs->unseen, order.tenants->items[i]);
    int rc = order.config ? find_tenants_logs(logs, order, &paths, err)
                          : find_policys_log(logs, order.options, &paths, err);
    return rc < 0 ? rc : readers_open(&logs->readers, &paths, order.follow, err);
}

void logs_close(struct logs *logs)
{
    readers_close(&logs->readers);
    strlist_free(&logs->unread);
    strlist_free(&logs->unseen);
    json_decref(logs->key_files);
}

void logs_add_key_files(const struct logs *logs, const struct reader *reader, struct strlist *paths)
{
    AUTO_FREE char *stem = logfile_stem(reader_name(reader));
    const char *const names[] = {"", reader_name(reader), stem};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *files = json_object_get(logs->key_files, names[i]);
        for (size_t j = 0; j < json_array_size(files); j++)
            strlist_add_unique(paths, json_string_value(json_array_get(files, j)));
    }
}

static void note_tenant(struct logs *logs, const struct entry *entry)
{
    AUTO_BUF scratch = buf_with_max(entry->tenant.len);
    forget(&logs->unseen, entry_text(entry->tenant, &scratch));
}

int logs_walk(struct logs *logs, struct reader *reader, struct visitor visitor, struct err *err)
{
    struct bytes line;
    struct entry entry;
    uint64_t counts[ENTRY_FOREIGN + 1] = {0};
    int rc;
    while ((rc = reader_next(reader, &line, err)) > 0) {
        enum entry_kind kind = entry_scan(line, &entry);
        counts[kind]++;
        if (kind == ENTRY_RECORD && logs->unseen.count)
            note_tenant(logs, &entry);
        if (kind == ENTRY_RECORD && filter_matches(visitor.filter, &entry) &&
            !visitor.visit(visitor.context, &entry))
            break;
    }
    if (rc == 0 && counts[ENTRY_FOREIGN] && !counts[ENTRY_RECORD] && !reader_follows(reader))
        return err_set(err, -EBADMSG,
                       "%s is not an audit log: none of its lines is a record in UTF-8",
                       reader_name(reader));
    logs->skipped_lines += counts[ENTRY_TORN] + counts[ENTRY_FOREIGN];
    return rc < 0 ? rc : 0;
}

int logs_check_tenants(const struct logs *logs, struct err *err)
{
    if (!logs->unseen.count)
        return 0;
    int rc =
        err_set(err, -ENOENT,
                "tenant '%s' has no record in %s%s; check its name, and give the --config that "
                "has it, since a tenant may have a log of its own",
                logs->unseen.items[0], reader_name(logs->readers.items[0]),
                logs->readers.count > 1 ? " or the other logs" : "");
    if (!logs->are_named)
        return rc;
    err_log("%s", err->text);
    return 0;
}

void logs_warn_of_skipped(const struct logs *logs)
{
    if (logs->skipped_lines)
        err_log("lines skipped as torn or not records: %" PRIu64, logs->skipped_lines);
}
