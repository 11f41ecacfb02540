#include "planner/guards.h"

#include "base/path.h"
#include "changeset/changeset.h"
#include "planner/cache.h"
#include "planner/host_writes.h"
#include "planner/languages.h"

#include <string.h>

/* A link can't be pinned. By replacing one, a run would choose what the next run is granted, or
 * what the host trusts. */
static int check_link(const struct guards_order *order, const char *link, struct err *err)
{
    if (path_holder(order->changeable, link) && !path_holder(&order->view->trusted, link))
        return err_refuse(err, ERR_INVALID,
                          "a path that the policy relies on passes through the link %s, which a "
                          "run could replace; name it by its real path",
                          link);
    return 0;
}

static int check_view_links(const struct guards_order *order, struct err *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < order->view->count; i++)
        if (order->view->entries[i].kind == GRANT_LINK)
            rc = check_link(order, order->view->entries[i].path, err);
    return rc;
}

static int protect(const struct guards_order *order, enum grant_kind kind, const char *what,
                   const char *path, struct err *err)
{
    AUTO_TRACE way = path_trace(path);
    if (way.error)
        return guard_list_check_unseen(order->list, path, way.error, err);
    for (size_t i = 0; i < way.links.count; i++)
        if (check_link(order, way.links.items[i], err) < 0)
            return -EINVAL;
    const struct strlist *writable = order->list->writable;
    for (size_t i = 0; i < writable->count; i++)
        if (path_within(writable->items[i], way.end))
            return err_refuse(err, ERR_INVALID, "%s can't be writable: it is part of %s (%s)",
                              writable->items[i], what, way.end);
    const char *holder = guard_list_holder(order->list, way.end);
    if (holder && !guard_list_can_hold(order->list))
        return err_refuse(err, ERR_INVALID,
                          "%s can't be writable: it holds %s (%s), which the landlock level can't "
                          "protect there; move one of them",
                          holder, what, way.end);
    if (holder)
        guard_list_add(order->list, kind, way.end);
    return 0;
}

static int protect_each(const struct guards_order *order, enum grant_kind kind, const char *what,
                        const struct strlist *paths, struct err *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < paths->count; i++)
        rc = protect(order, kind, what, paths->items[i], err);
    return rc;
}

/* Rotation makes a new file beside the log, which a box that is already running has not pinned.
 * It also takes files away, which is no reason to end a box. */
static int protect_audit(const struct guards_order *order, struct err *err)
{
    const char *sink = order->policy->audit.sink;
    AUTO_FREE char *log = sink[0] == '/' ? realpath(sink, NULL) : NULL;
    AUTO_FREE char *folder = log ? path_parent(log) : NULL;
    const char *holder = folder ? path_holder(order->list->writable, folder) : NULL;
    bool is_shared = holder && (strcmp(holder, folder) == 0 ||
                                (order->work_dir && path_within(order->work_dir, folder)));
    if (is_shared)
        guard_list_warn(
            order->list,
            mem_printf("the audit log %s is in a writable folder, where a run that outlasts "
                       "a rotation could change it; give it a folder of its own",
                       log));
    int rc = holder && !is_shared ? protect(order, GRANT_GUARD, "the audit log", folder, err) : 0;
    return rc < 0 ? rc
                  : protect_each(order, GRANT_GUARD_NAME, "the audit log", order->audit_paths, err);
}

/* Whoever reads the audit key can forge the chain; the replicas' key opens any session. */
static int check_key(const struct guards_order *order, const char *name, const char *given,
                     struct err *err)
{
    AUTO_FREE char *key = given ? realpath(given, NULL) : NULL;
    if (key && (view_shows(order->view, key) || path_holder(order->list->writable, key)))
        return err_refuse(err, ERR_INVALID,
                          "%s: a run could read %s; keep it outside every granted folder", name,
                          given);
    return 0;
}

/* The file is read again and again, so no run may decide where its path leads either. */
static int check_secret_file(const struct guards_order *order, const char *path, struct err *err)
{
    path_watch_identity(order->list->watch, path);
    AUTO_TRACE way = path_trace(path);
    if (view_shows(order->view, way.end) || host_writes_decides(order->changeable, path) ||
        (order->work_dir && path_within(way.end, order->work_dir)))
        return err_refuse(err, ERR_INVALID,
                          "secrets: a run could read or replace %s; keep it outside the work "
                          "directory and every granted folder",
                          path);
    return 0;
}

/* A script that starts the interpreter answers in its name. */
static int protect_launcher(const struct guards_order *order, struct err *err)
{
    const struct interpreter *interpreter = order->interpreter;
    if (!interpreter || strcmp(interpreter->launcher, interpreter->executable) == 0)
        return 0;
    return protect(order, GRANT_GUARD, "the interpreter", interpreter->launcher, err);
}

/* The Python client names the environment that it runs on, which need not be the runs'. One that
 * was made in a project's own folder holds the work directory. */
static int protect_caller(const struct guards_order *order, struct err *err)
{
    const char *named = getenv("FUMEHOOD_CALLER_ENVIRONMENT");
    AUTO_FREE char *prefix = named ? realpath(named, NULL) : NULL;
    AUTO_STRLIST parts = {0};
    if (prefix && strlist_has(order->list->writable, prefix)) {
        strlist_push(&parts, path_absolute(prefix, "bin"));
        strlist_push(&parts, path_absolute(prefix, "lib"));
        strlist_push(&parts, path_absolute(prefix, "pyvenv.cfg"));
    } else if (prefix && guard_list_holder(order->list, prefix)) {
        strlist_add(&parts, prefix);
    }
    return protect_each(order, GRANT_GUARD, "the calling program's environment", &parts, err);
}

static void protect_read_grants(const struct guards_order *order)
{
    for (size_t i = 0; i < order->view->granted.count; i++) {
        const char *path = order->view->granted.items[i];
        const char *holder = guard_list_holder(order->list, path);
        if (!holder || strcmp(holder, path) == 0)
            continue;
        if (guard_list_can_hold(order->list))
            guard_list_add(order->list, GRANT_GUARD, path);
        else
            guard_list_warn(order->list, mem_printf("%s lies in a writable folder, so at the "
                                                    "landlock level a run can change it",
                                                    path));
    }
}

/* A policy that reviews nothing itself is not refused for what another has left there. */
static int protect_change_sets(const struct guards_order *order, struct err *err)
{
    AUTO_FREE char *home = changeset_home();
    AUTO_FREE char *store = home ? realpath(home, NULL) : NULL;
    if (!store)
        return 0;
    if (guard_list_can_hold(order->list) || order->policy->work_dir_mode == WORK_DIR_REVIEW ||
        !guard_list_holder(order->list, store))
        return protect(order, GRANT_GUARD, "the changes that wait for review", home, err);
    guard_list_warn(order->list,
                    mem_printf("%s lies in a writable folder, so at the landlock level "
                               "a run can alter the changes that wait for review",
                               store));
    return 0;
}

static int protect_all(const struct guards_order *order, struct err *err)
{
    AUTO_STRLIST own = {0};
    AUTO_STRLIST installed = {0};
    char *binary = realpath("/proc/self/exe", NULL), *cache = cache_dir();
    if (binary)
        strlist_push(&own, binary);
    if (cache)
        strlist_push(&own, cache);
    strlist_add_all(&installed, &order->view->trusted);
    strlist_sort(&installed);
    int rc = check_view_links(order, err);
    if (rc == 0)
        rc = protect_each(order, GRANT_GUARD, "the interpreter", &installed, err);
    if (rc == 0)
        rc = protect_launcher(order, err);
    if (rc == 0)
        rc = protect_caller(order, err);
    if (rc == 0)
        rc = protect_each(order, GRANT_GUARD, "fumehood's own files", &own, err);
    if (rc == 0)
        rc = protect_each(order, GRANT_GUARD, "the policy", &order->policy->sources, err);
    if (rc == 0 && order->policy->network.ca_file)
        rc = protect(order, GRANT_GUARD, "network.ca_file", order->policy->network.ca_file, err);
    if (rc == 0)
        rc = protect_change_sets(order, err);
    if (rc == 0)
        rc = protect_audit(order, err);
    protect_read_grants(order);
    return rc;
}

int guards_add(const struct guards_order *order, struct err *err)
{
    int rc = check_key(order, "audit.key_file", order->policy->audit.key_file, err);
    if (rc == 0)
        rc = check_key(order, "server.tls_key", order->policy->tls_key_file, err);
    if (rc == 0)
        rc = check_key(order, "replicas.key_file", order->policy->replica_key_file, err);
    for (size_t i = 0; rc == 0 && i < order->policy->secret_files.count; i++)
        rc = check_secret_file(order, order->policy->secret_files.items[i], err);
    return rc < 0 || !order->changeable->count ? rc : protect_all(order, err);
}

static bool is_changeable(const struct guards_order *order, const struct strlist *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_holder(order->changeable, paths->items[i]) &&
            !path_holder(&order->view->trusted, paths->items[i]))
            return true;
    return false;
}

/* Only a sound way to the program passes, since a run may just have removed the one it made. */
int guards_check_program(const struct guards_order *order, const char *program, struct err *err)
{
    const char *culprit = program;
    if (!program || !order->changeable->count)
        return 0;
    AUTO_STRLIST found = {0};
    language_search_all(&found);
    for (size_t i = 0; i < found.count; i++) {
        AUTO_STRLIST stops = {0};
        path_trace_stops(found.items[i], &stops);
        if (strcmp(stops.items[stops.count - 1], program) != 0)
            continue;
        if (!is_changeable(order, &stops))
            return 0;
        culprit = found.items[i];
    }
    return err_refuse(err, ERR_INVALID,
                      "%s is on PATH, where a run could have put it; remove it, or take its folder "
                      "off PATH",
                      culprit);
}
