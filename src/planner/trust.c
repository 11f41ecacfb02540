#include "planner/trust.h"

#include "base/fd.h"
#include "egress/authority.h"
#include "egress/egress.h"
#include "egress/roots.h"
#include "egress/secrets.h"

#include <fcntl.h>
#include <string.h>

/* Each of these replaces the list that a client would use, so it names all the authorities. */
static const char *const list_variables[] = {
    "SSL_CERT_FILE",     "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",      "HTTPLIB2_CA_CERTS",
};

/* These add to it. */
static const char *const extra_variables[] = {"NODE_EXTRA_CA_CERTS", "DENO_CERT"};

static void list_hosts(const struct policy *policy, const struct indexes *indexes,
                       struct strlist *hosts)
{
    AUTO_STRLIST all = {0};
    secrets_hosts(policy, &all);
    for (size_t i = 0; i < indexes->secrets.count; i++)
        strlist_add_all(&all, &indexes->secrets.items[i].hosts);
    for (size_t i = 0; i < policy->network.rule_count; i++)
        strlist_add(&all, policy->network.rules[i].host);
    strlist_sort(&all);
    for (size_t i = 0; i < all.count; i++)
        strlist_add_unique(hosts, all.items[i]);
}

static int add_file(const char *path, struct path_watch *watch, struct buf *roots, struct err *err)
{
    AUTO_BUF text = buf_with_max(ROOTS_MAX);
    AUTO_BUF der = buf_with_max(ROOTS_MAX);
    path_watch_content(watch, path);
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    int rc = fd < 0 ? -errno : fd_read_all(fd, &text);
    if (rc < 0)
        return err_refuse(err, ERR_INVALID, "can't read %s: %s", path, strerror(-rc));
    struct bytes pem = buf_bytes(&text);
    if (!roots_next(&pem, &der))
        return err_refuse(err, ERR_INVALID, "%s holds no certificate as PEM", path);
    if (buf_add(roots, text.data, text.len) < 0 || buf_add_text(roots, "\n") < 0)
        return err_refuse(err, ERR_INVALID, "%s holds too many certificates", path);
    return 0;
}

/* What a run would trust without us: the host's list, and those that its indexes are set to use. */
static void read_usual(const struct indexes *indexes, struct path_watch *watch, struct buf *roots)
{
    const char *system = roots_read_system(roots);
    if (system)
        path_watch_content(watch, system);
    AUTO_STRLIST files = {0};
    indexes_list_authorities(indexes, &files);
    for (size_t i = 0; i < files.count; i++)
        if (!system || strcmp(files.items[i], system) != 0)
            add_file(files.items[i], watch, roots, NULL);
}

static void add_files(struct plan *zone, const struct frame *authority, struct bytes usual)
{
    struct bytes own = frame_get(authority, "certificate");
    AUTO_BUF all = buf_with_max(AUTHORITY_MAX);
    buf_add(&all, own.data, own.len);
    buf_add(&all, usual.data, usual.len);
    plan_add_data(zone, GRANT_FILE, VIEW_AUTHORITY, own);
    plan_add_data(zone, GRANT_FILE, VIEW_AUTHORITIES, buf_bytes(&all));
    plan_add_data(zone, GRANT_FILE, VIEW_KEYSTORE, frame_get(authority, "keystore"));
}

int trust_add(struct plan *zone, const struct policy *policy, const struct indexes *indexes,
              struct path_watch *watch, struct buf *for_proxy, struct err *err)
{
    AUTO_STRLIST hosts = {0};
    if (egress_wanted(policy))
        list_hosts(policy, indexes, &hosts);
    if (!hosts.count)
        return 0;
    AUTO_BUF roots = buf_with_max(ROOTS_MAX);
    read_usual(indexes, watch, &roots);
    size_t usual = roots.len;
    const char *more = policy->network.ca_file;
    if (more && add_file(more, watch, &roots, err) < 0)
        return err_wrap(err, -EINVAL, "network.ca_file");

    AUTO_BUF made = buf_with_max(AUTHORITY_MAX);
    struct frame authority;
    struct bytes inside = {buf_text(&roots), usual};
    int rc = authority_get(&hosts, inside, &made, &authority, err);
    if (rc < 0)
        return rc;
    add_files(zone, &authority, inside);
    *for_proxy = buf_with_max(AUTHORITY_MAX);
    size_t mark = frame_begin(for_proxy, "trust");
    frame_add(for_proxy, "key", frame_get(&authority, "key"));
    frame_add(for_proxy, "certificate", frame_get(&authority, "certificate"));
    frame_add(for_proxy, "roots", buf_bytes(&roots));
    frame_end(for_proxy, mark);
    return 0;
}

void trust_environment(const char *own_dir, struct strlist *env)
{
    for (size_t i = 0; i < COUNT_OF(list_variables); i++)
        strlist_push(env, mem_printf("%s=%s/" VIEW_AUTHORITIES, list_variables[i], own_dir));
    for (size_t i = 0; i < COUNT_OF(extra_variables); i++)
        strlist_push(env, mem_printf("%s=%s/" VIEW_AUTHORITY, extra_variables[i], own_dir));
}

void trust_late_environment(const char *own_dir, struct strlist *env)
{
    AUTO_FREE char *all = mem_printf("%s/" VIEW_AUTHORITIES, own_dir);
    if (!strlist_get(env, "PIP_CERT"))
        strlist_set(env, "PIP_CERT", all);
    /* Of two such options, the later one counts. */
    const char *others = strlist_get(env, "JAVA_TOOL_OPTIONS");
    AUTO_FREE char *options = mem_printf("-Djavax.net.ssl.trustStore=%s/" VIEW_KEYSTORE "%s%s",
                                         own_dir, others ? " " : "", others ? others : "");
    strlist_set(env, "JAVA_TOOL_OPTIONS", options);
}
