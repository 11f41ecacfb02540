#include "planner/git_guards.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "planner/git_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Each guard is a mount in every sandbox. Past the first bound, a git folder gets one for all. */
#define FOLDERS_IN_DETAIL 32
#define FOLDERS_MAX 256
/* A run can fill a git folder with names that are many, deep, or slow to look up. */
#define VISITS_MAX 8192
#define DESCENTS_MAX 1024
#define DEPTH_MAX 64
#define WORK_MAX_US 2000000

struct search {
    struct guard_list *list;
    struct strlist found; /* git folders */
    struct strlist warned;
    unsigned visits, descents, depth;
    uint64_t began_us; /* by clock_work_us() */
    struct err *err;
    int rc; /* the first failure */
};

static void note_unseen(struct search *search, const char *path, int error)
{
    if (search->rc == 0 && error == ENAMETOOLONG)
        search->rc =
            err_refuse(search->err, ERR_INVALID,
                       "%.200s leads through too many names to be guarded; remove it", path);
    if (search->rc == 0)
        search->rc = guard_list_check_unseen(search->list, path, error, search->err);
}

static void warn_of(struct search *search, const char *folder)
{
    if (path_holder(&search->warned, folder))
        return;
    strlist_add(&search->warned, folder);
    guard_list_warn(search->list, mem_printf("a run can change %s, whose hooks and configuration "
                                             "git executes outside the sandbox",
                                             folder));
}

static bool holds_writable(const struct search *search, const char *path)
{
    const struct strlist *writable = search->list->writable;
    for (size_t i = 0; i < writable->count; i++)
        if (path_within(writable->items[i], path))
            return true;
    return false;
}

/* Guards `path` where a run could write it, and warns of `folder` where that can't be done. */
static void protect(struct search *search, const char *folder, const char *path,
                    enum grant_kind kind)
{
    AUTO_TRACE way = path_trace_short(path);
    note_unseen(search, path, way.error);
    bool is_open = holds_writable(search, way.end); /* granted by name */
    if (!is_open && guard_list_holder(search->list, way.end)) {
        is_open = !guard_list_can_hold(search->list);
        /* Only the very name is ever barred: not where a link leads, nor a folder that has gone. */
        kind = strcmp(way.end, path) == 0 ? kind : GRANT_GUARD_NAME;
        if (!is_open && (!way.error || way.error == ENOENT))
            guard_list_add(search->list, kind, way.end);
    }
    for (size_t i = 0; i < way.links.count; i++) { /* a link can't be pinned */
        is_open |= guard_list_holder(search->list, way.links.items[i]) != NULL;
        path_watch_identity(search->list->watch, path);
    }
    if (is_open)
        warn_of(search, folder);
}

/* It makes git take its hooks and configuration from another folder. Git gives one only to a linked
 * worktree's folder. */
static void protect_commondir(struct search *search, const char *folder)
{
    AUTO_FREE char *path = path_absolute(folder, "commondir");
    if (guard_list_holder(search->list, path))
        path_watch_identity(search->list->watch, path);
    struct stat info;
    bool is_usual = git_files_is_worktree(folder), exists = lstat(path, &info) == 0;
    protect(search, folder, path, is_usual || exists ? GRANT_GUARD_NAME : GRANT_BARRED);
    if (exists && !is_usual && guard_list_holder(search->list, path))
        guard_list_warn(search->list,
                        mem_printf("%s makes git use another folder's hooks and configuration; "
                                   "remove it unless it is yours",
                                   path));
}

/* Such hooks are usually files of the project, which git must be able to check out. */
static void warn_of_hooks_path(struct search *search, const char *folder)
{
    AUTO_FREE char *hooks = git_files_hooks_path(folder);
    if (hooks && guard_list_holder(search->list, hooks) &&
        !path_holder(search->list->guarded, hooks))
        guard_list_warn(search->list,
                        mem_printf("a run can change %s, whose hooks git executes outside the "
                                   "sandbox (core.hooksPath)",
                                   hooks));
}

static void protect_names(struct search *search, const char *folder)
{
    static const char *const names[] = {"hooks", "config", "config.worktree"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_absolute(folder, names[i]);
        protect(search, folder, path, GRANT_GUARD_NAME);
    }
    protect_commondir(search, folder);
    if (git_files_is_worktree(folder)) { /* by which we find the worktree */
        AUTO_FREE char *path = path_absolute(folder, "gitdir");
        protect(search, folder, path, GRANT_GUARD_NAME);
    }
    warn_of_hooks_path(search, folder);
}

static void protect_whole(struct search *search, const char *folder, const char *top)
{
    protect(search, folder, folder, GRANT_GUARD_NAME);
    if (path_holder(search->list->guarded, folder))
        guard_list_warn(search->list,
                        mem_printf("%s has more than %d submodules and worktrees, so git can't "
                                   "change the later ones in a run",
                                   top, FOLDERS_IN_DETAIL));
}

static void give_up(struct search *search, const char *top)
{
    if (search->rc == 0)
        search->rc = err_refuse(search->err, ERR_INVALID,
                                "%s has too many submodules and worktrees to guard; add it to "
                                "filesystem.read, which keeps it read-only",
                                top);
}

static void add_folder(struct search *search, const char *folder, const char *top)
{
    if (strlist_has(&search->found, folder))
        return;
    strlist_add(&search->found, folder);
    if (search->found.count > FOLDERS_MAX && guard_list_can_hold(search->list))
        give_up(search, top);
    else if (search->found.count > FOLDERS_IN_DETAIL && strcmp(folder, top) != 0)
        protect_whole(search, folder, top);
    else
        protect_names(search, folder);
    /* The file in a submodule's or a worktree's own folder that leads git here. */
    AUTO_FREE char *pointer = git_files_pointer_to(folder);
    if (pointer)
        protect(search, pointer, pointer, GRANT_GUARD_NAME);
}

/* A submodule's name may have slashes, and a run can make a folder on the way to one look like a
 * git folder. So only what is large, and is git's own, is not looked into. */
static bool is_bulk(const char *name)
{
    AUTO_FREE char *word = mem_printf(" %s ", name);
    return strstr(" objects refs logs hooks info branches lfs annex rr-cache ", word) != NULL;
}

/* Adds a folder if it is git's, and says whether more could lie in it. */
static bool visit(struct search *search, const char *path, const char *top, bool in_git)
{
    if (!git_files_is_folder(path))
        return !in_git || !is_bulk(path_name(path));
    add_folder(search, path, top);
    return true;
}

static void search_beneath(struct search *search, const char *folder, const char *top)
{
    if (path_holder(search->list->guarded, folder) ||
        (!guard_list_holder(search->list, folder) && !holds_writable(search, folder)) ||
        (!guard_list_can_hold(search->list) && path_holder(&search->warned, folder)))
        return;
    if (++search->descents > DESCENTS_MAX || search->depth == DEPTH_MAX) {
        give_up(search, top);
        return;
    }
    search->depth++;
    bool is_git = strlist_has(&search->found, folder);
    AUTO_FREE char *nest = path_absolute(folder, is_git ? "modules" : ".");
    path_watch_content(search->list->watch, nest);
    AUTO_DIR dir = fd_open_dir(AT_FDCWD, folder);
    if (!dir)
        note_unseen(search, folder, errno);
    for (struct dirent *entry; dir && search->rc == 0 && (entry = fd_next_entry(dir));) {
        AUTO_FREE char *path = path_absolute(folder, entry->d_name);
        struct stat info;
        if (++search->visits > VISITS_MAX || clock_work_us() - search->began_us > WORK_MAX_US)
            give_up(search, top);
        else if (lstat(path, &info) < 0)
            note_unseen(search, path, errno);
        else if (S_ISDIR(info.st_mode) && visit(search, path, top, is_git))
            search_beneath(search, path, top);
    }
    search->depth--;
}

static void add_repository(struct search *search, const char *folder)
{
    static const char *const nests[] = {"modules", "worktrees"};
    if (strlist_has(&search->found, folder))
        return;
    add_folder(search, folder, folder);
    for (size_t i = 0; i < COUNT_OF(nests); i++) {
        AUTO_FREE char *path = path_absolute(folder, nests[i]);
        AUTO_TRACE way = path_trace_short(path);
        note_unseen(search, path, way.error);
        if (way.links.count && guard_list_holder(search->list, path))
            warn_of(search, folder);
        search_beneath(search, way.end, folder);
    }
    AUTO_FREE char *common = git_files_common(folder);
    if (common)
        add_repository(search, common);
}

static void search_top(struct search *search, const char *granted)
{
    AUTO_FREE char *path = path_absolute(granted, ".git");
    path_watch_identity(search->list->watch, path);
    AUTO_TRACE way = path_trace_short(path);
    note_unseen(search, path, way.error);
    struct stat info;
    if (way.error || stat(way.end, &info) < 0)
        return;
    if (S_ISDIR(info.st_mode)) {
        if (way.links.count)
            warn_of(search, path);
        add_repository(search, way.end);
        return;
    }
    protect(search, path, path, GRANT_GUARD_NAME);
    AUTO_FREE char *folder = git_files_follow(path);
    if (folder)
        add_repository(search, folder);
}

static void search_above(struct search *search, const char *granted)
{
    AUTO_FREE char *folder = mem_strdup(granted);
    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0')
        if (git_files_is_folder(folder))
            add_repository(search, folder);
}

int git_guards_add(struct guard_list *list, const struct strlist *granted, struct err *err)
{
    struct search search = {list, .began_us = clock_work_us(), .err = err};
    /* Tops first, so that a worktree's own folder is among those that are guarded in detail. */
    for (size_t i = 0; i < granted->count; i++)
        search_top(&search, granted->items[i]);
    for (size_t i = 0; i < granted->count; i++)
        search_above(&search, granted->items[i]);
    strlist_free(&search.found);
    strlist_free(&search.warned);
    return search.rc;
}

char *git_guards_outer_folder(const char *work_dir)
{
    AUTO_FREE char *path = path_absolute(work_dir, ".git");
    AUTO_FREE char *folder = git_files_follow(path);
    AUTO_FREE char *pointer = folder ? git_files_pointer_to(folder) : NULL;
    if (!pointer || strcmp(pointer, path) != 0)
        return NULL;
    return git_files_is_worktree(folder) ? git_files_common(folder) : mem_take(&folder);
}
