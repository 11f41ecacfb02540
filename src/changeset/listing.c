#include "changeset/listing.h"

#include "base/member.h"
#include "base/text.h"
#include "changeset/cautions.h"
#include "changeset/names.h"
#include "changeset/upkeep.h"

#include <stdio.h>
#include <time.h>

#define CHANGES_MAX 100000
#define EXAMPLES_MAX 5
#define SENTENCES_MAX 20

json_t *listing_of_set(const struct kept_set *set)
{
    char began[32];
    time_t seconds = set->manifest.began_ns / 1000000000;
    strftime(began, sizeof began, "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
    return json_pack("{ss so ss sb sb sI}", "change_set", set->id, "folder",
                     name_to_json(set->manifest.folder), "began", began, "open", !set->is_finished,
                     "interrupted", upkeep_is_interrupted(set), "size",
                     (json_int_t)set->manifest.kept_bytes);
}

static json_t *permissions(int64_t mode)
{
    return json_sprintf("%03o", (unsigned)mode & 0777);
}

static json_t *describe(const struct kept_set *set, const struct change *change)
{
    int64_t before = change->before.mode, after = change->after.mode, mode = after ? after : before;
    const char *kind = !before ? "added" : !after ? "deleted" : "modified";
    const char *type = S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "file";
    json_t *entry =
        json_pack("{so ss ss sb ss?}", "path", name_to_json(change->path), "kind", kind, "type",
                  type, "conflict", change_conflicts(change), "caution", caution_for(set, change));
    if (S_ISREG(before))
        json_object_set_new(entry, "old_mode", permissions(before));
    if (S_ISREG(after))
        json_object_set_new(entry, "mode", permissions(change_permissions(change)));
    return entry;
}

/* The highest ignored folder that came or went with it, or else the change's own folder or path. */
static char *example_of(const struct pending *pending, const struct change *change)
{
    char *path = mem_strdup(change->path), *slash = path;
    for (; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        const struct change *folder = pending_find(pending, path);
        if (folder && folder->is_ignored)
            return path;
    }
    if ((slash = strrchr(path, '/')))
        *slash = '\0';
    return path;
}

static size_t count_ignored(const struct pending *pending, struct strlist *warnings)
{
    AUTO_STRLIST examples = {0};
    size_t count = 0;
    for (size_t i = 0; i < pending->count; i++) {
        const struct change *change = &pending->changes[i];
        if (!change_is_listed(change) || !change->is_ignored || change->is_chosen)
            continue;
        count++;
        AUTO_FREE char *example =
            examples.count > EXAMPLES_MAX ? NULL : example_of(pending, change);
        if (example && !strlist_has(&examples, example))
            strlist_add(&examples, examples.count < EXAMPLES_MAX ? example : "...");
    }
    AUTO_FREE char *where = strlist_join(&examples, ", ");
    if (count)
        strlist_push(warnings, mem_printf("%zu %s that git ignores %s pending until asked for (%s)",
                                          count, count == 1 ? "change" : "changes",
                                          count == 1 ? "stays" : "stay", where));
    return count;
}

static json_t *list_withheld(const struct pending *pending, struct strlist *warnings)
{
    json_t *list = json_array();
    size_t count = 0;
    for (size_t i = 0; i < pending->count; i++) {
        const struct change *change = &pending->changes[i];
        if (!change->withheld || change->withheld == WITHHELD_GIT)
            continue;
        const char *reason = withheld_reason(change->withheld);
        if (count < CHANGES_MAX)
            json_array_append_new(
                list, json_pack("{so ss}", "path", name_to_json(change->path), "reason", reason));
        if (count++ < SENTENCES_MAX)
            strlist_push(warnings, mem_printf("%s is never applied: %s", change->path, reason));
    }
    if (count > SENTENCES_MAX)
        strlist_push(warnings, mem_printf("%zu more are never applied", count - SENTENCES_MAX));
    if (pending->has_commits)
        strlist_add(warnings, "the run's commits, branches and tags are left behind, since nothing "
                              "under .git is applied; the changes are those of its files");
    return list;
}

void listing_add_changes(json_t *listing, const struct kept_set *set, const struct pending *pending,
                         struct strlist *warnings)
{
    json_t *changes = json_array();
    size_t count = 0;
    for (size_t i = 0; i < pending->count; i++)
        if (pending->changes[i].is_chosen && change_is_listed(&pending->changes[i]) &&
            count++ < CHANGES_MAX)
            json_array_append_new(changes, describe(set, &pending->changes[i]));
    size_t omitted = count - json_array_size(changes);
    if (omitted)
        strlist_push(warnings, mem_printf("%zu more changes are not listed", omitted));
    size_t ignored = count_ignored(pending, warnings);
    json_object_update_new(listing, json_pack("{so sI sI so sb}", "changes", changes, "omitted",
                                              (json_int_t)omitted, "ignored", (json_int_t)ignored,
                                              "withheld", list_withheld(pending, warnings),
                                              "commits", pending->has_commits));
}

void listing_add_cautions(const json_t *listing, struct strlist *warnings)
{
    const json_t *changes = json_object_get(listing, "changes");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        const char *caution = member_text(change, "caution");
        if (caution && count++ < SENTENCES_MAX)
            strlist_push(warnings,
                         mem_printf("check %s: %s", member_text(change, "path"), caution));
    }
    if (count > SENTENCES_MAX)
        strlist_push(warnings, mem_printf("%zu more files have a caution", count - SENTENCES_MAX));
}
