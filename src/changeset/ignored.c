#include "changeset/ignored.h"

#include "changeset/git_index.h"
#include "changeset/walk.h"

/* The run writes these. Rules past the bounds are left out, so that more is shown, not less. */
#define FILE_MAX (256 * KIB)
#define RULES_MAX 4096

struct marker {
    const struct kept_set *set;
    struct pending *pending;
    struct gitignore rules;
    size_t next; /* the first change that is not marked yet */
};

static void add_rules(struct marker *marker, const char *folder, const char *path)
{
    const struct change *change = pending_find(marker->pending, path);
    bool is_runs = change && !change->withheld;
    AUTO_BUF text = buf_with_max(FILE_MAX);
    if (file_read(is_runs ? marker->set->tree_fd : marker->set->folder_fd, path,
                  &(struct file_state){S_IFREG}, is_runs, &text) < 0)
        return;
    size_t count = marker->rules.count;
    gitignore_add(&marker->rules, folder, buf_bytes(&text));
    if (marker->rules.count > RULES_MAX)
        gitignore_truncate(&marker->rules, count);
}

/* Marks all that is inside `folder`, which comes next in the list. */
static void mark_inside(struct marker *marker, const char *folder, bool is_ignored)
{
    size_t count = marker->rules.count, len = strlen(folder), start = len + (len > 0), first;
    size_t end =
        len ? ledger_inside(&marker->pending->ledger, folder, &first) : marker->pending->count;
    AUTO_FREE char *file = mem_printf("%s%s.gitignore", folder, len ? "/" : "");
    if (!is_ignored)
        add_rules(marker, folder, file);
    while (marker->next < end) {
        struct change *change = &marker->pending->changes[marker->next];
        const char *slash = strchr(change->path + start, '/');
        if (slash && !is_ignored) {
            AUTO_FREE char *inner = mem_copy(change->path, (size_t)(slash - change->path));
            mark_inside(marker, inner, gitignore_matches(&marker->rules, inner, true));
            continue;
        }
        bool is_folder = S_ISDIR(change->after.mode ? change->after.mode : change->before.mode);
        change->is_ignored =
            is_ignored || gitignore_matches(&marker->rules, change->path, is_folder);
        marker->next++;
    }
    gitignore_truncate(&marker->rules, count);
}

static void unmark(void *pending, const char *path)
{
    struct change *change = pending_find(pending, path);
    if (change)
        change->is_ignored = false;
}

void ignored_mark(const struct kept_set *set, struct pending *pending)
{
    struct marker marker = {set, pending};
    add_rules(&marker, "", ".git/info/exclude");
    mark_inside(&marker, "", false);
    gitignore_free(&marker.rules);
    bool may_be_tracked = false;
    for (size_t i = 0; i < pending->count; i++)
        may_be_tracked |= pending->changes[i].is_ignored && pending->changes[i].before.mode;
    if (may_be_tracked)
        git_index_visit(set->folder_fd, unmark, pending);
}
