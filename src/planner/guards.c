#include "planner/guards.h"

#include "base/path.h"
#include "planner/cache.h"
#include "planner/languages.h"

#include <string.h>
#include <sys/stat.h>

static void guard(struct draft *draft, const char *path, const char *holder)
{
    struct layout *layout = draft->layout;
    if (path_holder(&layout->guarded, path))
        return;
    strlist_add(&layout->guarded, path);
    strlist_add(&layout->box_watch.identities, path);
    strlist_add(&layout->guard_watch.identities, path);
    plan_add_data(&layout->box, GRANT_GUARD, path, bytes_of(holder));
}

/* A link can't be pinned. By replacing one, a run would choose what the next run is granted, or
 * what the host trusts. */
static int check_links(const struct draft *draft, const struct view *way, struct err *err)
{
    for (size_t i = 0; i < way->count; i++) {
        const char *link = way->entries[i].path;
        if (way->entries[i].kind == GRANT_LINK && path_holder(draft->order->changeable, link) &&
            !path_holder(&draft->view.trusted, link))
            return err_refuse(
                err, ERR_INVALID,
                "a path that the policy relies on passes through the link %s, which a run "
                "could replace; name it by its real path",
                link);
    }
    return 0;
}

static int protect(struct draft *draft, const char *what, const char *path, struct err *err)
{
    CLEANUP(view_free) struct view way = {0};
    AUTO_FREE char *real = view_follow(&way, GRANT_DIR, path);
    int rc = check_links(draft, &way, err);
    if (rc < 0 || !real)
        return rc;
    const struct strlist *writable = &draft->layout->writable;
    for (size_t i = 0; i < writable->count; i++)
        if (path_within(writable->items[i], real))
            return err_refuse(err, ERR_INVALID, "%s can't be writable: it is part of %s (%s)",
                              writable->items[i], what, real);
    const char *holder = path_holder(writable, real);
    if (holder && draft->order->level == LEVEL_LANDLOCK)
        return err_refuse(err, ERR_INVALID,
                          "%s can't be writable: it holds %s (%s), which the landlock level can't "
                          "protect there; move one of them",
                          holder, what, real);
    if (holder)
        guard(draft, real, holder);
    return 0;
}

static int protect_each(struct draft *draft, const char *what, const struct strlist *paths,
                        struct err *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < paths->count; i++)
        rc = protect(draft, what, paths->items[i], err);
    return rc;
}

/* Rotation makes a new file beside the log, which a box that is already running has not pinned. */
static int protect_audit(struct draft *draft, struct err *err)
{
    struct layout *layout = draft->layout;
    const char *sink = draft->policy->audit.sink;
    AUTO_FREE char *log = sink[0] == '/' ? realpath(sink, NULL) : NULL;
    AUTO_FREE char *folder = log ? path_parent(log) : NULL;
    const char *holder = folder ? path_holder(&layout->writable, folder) : NULL;
    bool is_shared = holder && (strcmp(holder, folder) == 0 ||
                                (layout->work_dir && path_within(layout->work_dir, folder)));
    if (is_shared)
        strlist_push(
            &layout->warnings,
            mem_printf("the audit log %s is in a writable folder, where a run that outlasts "
                       "a rotation could change it; give it a folder of its own",
                       log));
    int rc = holder && !is_shared ? protect(draft, "the audit log", folder, err) : 0;
    return rc < 0 ? rc : protect_each(draft, "the audit log", draft->order->trusted, err);
}

/* Whoever reads the audit key can forge the chain; the replicas' key opens any session. */
static int check_key(const struct draft *draft, const char *name, const char *given,
                     struct err *err)
{
    AUTO_FREE char *key = given ? realpath(given, NULL) : NULL;
    if (key && (view_shows(&draft->view, key) || path_holder(&draft->layout->writable, key)))
        return err_refuse(err, ERR_INVALID,
                          "%s: a run could read %s; keep it outside every granted folder", name,
                          given);
    return 0;
}

/* What the interpreter says of itself becomes grants, so no run may choose it. */
static int check_choosers(const struct draft *draft, struct err *err)
{
    const struct interpreter *interpreter = draft->order->interpreter;
    for (size_t i = 0; interpreter && i < interpreter->choosers.count; i++)
        if (path_holder(draft->order->changeable, interpreter->choosers.items[i]))
            return err_refuse(err, ERR_INVALID,
                              "%s chooses the interpreter by its path, and a run could have "
                              "written it; set `python` to the interpreter itself",
                              interpreter->choosers.items[i]);
    return 0;
}

/* A script that starts the interpreter answers in its name. */
static int protect_launcher(struct draft *draft, struct err *err)
{
    const struct interpreter *interpreter = draft->order->interpreter;
    if (!interpreter || strcmp(interpreter->launcher, interpreter->executable) == 0)
        return 0;
    return protect(draft, "the interpreter", interpreter->launcher, err);
}

static void protect_git(struct draft *draft, const char *folder)
{
    /* In a worktree or a submodule, .git is a file that names the real folder. */
    static const char *const names[] = {".git", ".git/hooks", ".git/config"};
    struct layout *layout = draft->layout;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_absolute(folder, names[i]);
        AUTO_FREE char *real = realpath(path, NULL);
        const char *holder = real ? path_holder(&layout->writable, real) : NULL;
        struct stat info;
        strlist_add(&layout->box_watch.identities, path);
        if (!holder || stat(real, &info) < 0 || (i == 0 && S_ISDIR(info.st_mode)))
            continue;
        if (draft->order->level == LEVEL_NAMESPACES)
            guard(draft, real, holder);
        if (draft->order->level == LEVEL_LANDLOCK || strcmp(real, path) != 0) {
            strlist_push(&layout->warnings,
                         mem_printf("a run can change %s/.git, whose hooks and configuration git "
                                    "executes outside the sandbox",
                                    folder));
            if (draft->order->level == LEVEL_LANDLOCK)
                return;
        }
    }
}

static int protect_all(struct draft *draft, struct err *err)
{
    struct layout *layout = draft->layout;
    AUTO_STRLIST own = {0};
    char *binary = realpath("/proc/self/exe", NULL), *cache = cache_dir();
    if (binary)
        strlist_push(&own, binary);
    if (cache)
        strlist_push(&own, cache);
    strlist_sort(&draft->view.trusted);
    int rc = check_links(draft, &draft->view, err);
    if (rc == 0)
        rc = check_choosers(draft, err);
    if (rc == 0)
        rc = protect_each(draft, "the interpreter", &draft->view.trusted, err);
    if (rc == 0)
        rc = protect_launcher(draft, err);
    if (rc == 0)
        rc = protect_each(draft, "fumehood's own files", &own, err);
    if (rc == 0)
        rc = protect_each(draft, "the policy", &draft->policy->sources, err);
    if (rc == 0)
        rc = protect_audit(draft, err);

    for (size_t i = 0; i < layout->writable.count; i++)
        protect_git(draft, layout->writable.items[i]);
    if (layout->work_dir && !strlist_has(&layout->writable, layout->work_dir))
        protect_git(draft, layout->work_dir);
    for (size_t i = 0; i < draft->view.granted.count; i++) {
        const char *path = draft->view.granted.items[i],
                   *holder = path_holder(&layout->writable, path);
        if (!holder || strcmp(holder, path) == 0)
            continue;
        if (draft->order->level == LEVEL_NAMESPACES)
            guard(draft, path, holder);
        else
            strlist_push(
                &layout->warnings,
                mem_printf(
                    "%s lies in a writable folder, so at the landlock level a run can change it",
                    path));
    }
    return rc;
}

int guard_trusted(struct draft *draft, struct err *err)
{
    int rc = check_key(draft, "audit.key_file", draft->policy->audit.key_file, err);
    if (rc == 0)
        rc = check_key(draft, "replicas.key_file", draft->policy->replica_key_file, err);
    return rc < 0 || !draft->order->changeable->count ? rc : protect_all(draft, err);
}

static bool is_changeable(const struct draft *draft, const struct strlist *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_holder(draft->order->changeable, paths->items[i]) &&
            !path_holder(&draft->view.trusted, paths->items[i]))
            return true;
    return false;
}

/* Only a sound way to the program passes, since a run may just have removed the one it made. */
int guard_program(const struct draft *draft, struct err *err)
{
    const char *program = draft->order->program, *culprit = program;
    if (!program || !draft->order->changeable->count)
        return 0;
    AUTO_STRLIST found = {0};
    language_search_all(&found);
    for (size_t i = 0; i < found.count; i++) {
        AUTO_STRLIST stops = {0};
        view_trace(found.items[i], &stops);
        if (strcmp(stops.items[stops.count - 1], program) != 0)
            continue;
        if (!is_changeable(draft, &stops))
            return 0;
        culprit = found.items[i];
    }
    return err_refuse(err, ERR_INVALID,
                      "%s is on PATH, where a run could have put it; remove it, or take its folder "
                      "off PATH",
                      culprit);
}
