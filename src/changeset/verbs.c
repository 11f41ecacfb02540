#include "changeset/verbs.h"

#include "base/fd.h"
#include "base/path.h"
#include "changeset/apply.h"
#include "changeset/choice.h"
#include "changeset/ignored.h"
#include "changeset/listing.h"
#include "changeset/patch.h"
#include "changeset/store.h"
#include "changeset/upkeep.h"

#include <string.h>

const char *const changeset_verb_names[] = {"sets", "list", "diff", "apply", "discard", "revert"};

/* One verb, on one set. */
struct work {
    const struct changeset_task *order;
    struct changeset_outcome *outcome;
    struct kept_set *set;
    struct pending pending;
    struct strlist warnings;
    struct err *err;
};

void changeset_outcome_free(struct changeset_outcome *outcome)
{
    json_decref(outcome->answer);
    strlist_free(&outcome->touched);
    strlist_free(&outcome->conflicts);
    *outcome = (struct changeset_outcome){0};
}

static bool is_in_scope(const struct kept_set *set, const char *scope)
{
    if (!scope)
        return true;
    AUTO_FREE char *real = realpath(scope, NULL);
    return set->manifest.folder && path_within(set->manifest.folder, real ? real : scope);
}

/* One that can't be read is shown, so that somebody can discard it. */
static bool is_worth_showing(struct kept_set *set)
{
    AUTO_PENDING pending = {0};
    if (set->is_finished)
        return !upkeep_is_spent(set);
    return upkeep_is_interrupted(set) || kept_set_enter(set, NULL) < 0 ||
           pending_load(set, &pending, NULL) < 0 || pending_matters(&pending);
}

struct dated {
    int64_t began_ns;
    json_t *listing;
};

static int newest_first(const void *one, const void *other)
{
    int64_t first = ((const struct dated *)one)->began_ns,
            second = ((const struct dated *)other)->began_ns;
    return (first < second) - (first > second);
}

static json_t *texts(const struct strlist *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, codec_json_string(list->items[i]));
    return array;
}

static int list_sets(int store_fd, const char *scope, json_t **answer, struct err *err)
{
    AUTO_STRLIST ids = {0};
    AUTO_STRLIST warnings = {0};
    int rc = store_ids(store_fd, &ids, err);
    if (rc < 0)
        return rc;
    upkeep_recover(store_fd, &ids);
    AUTO_FREE struct dated *sets = mem_resize(NULL, ids.count + 1, sizeof *sets);
    size_t count = 0;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_KEPT_SET set = KEPT_SET_CLOSED;
        struct err why;
        rc = kept_set_open(&set, store_fd, ids.items[i], &why);
        if (rc == 0 && is_in_scope(&set, scope) && is_worth_showing(&set))
            sets[count++] = (struct dated){set.manifest.began_ns, listing_of_set(&set)};
        else if (rc < 0 && rc != -ENOENT && !scope)
            strlist_push(&warnings, mem_printf("%s: %s", ids.items[i], why.text));
    }
    qsort(sets, count, sizeof *sets, newest_first);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, sets[i].listing);
    *answer = json_pack("{so so}", "change_sets", list, "warnings", texts(&warnings));
    return 0;
}

static int load(struct work *work, const struct choice *choice)
{
    int rc = pending_load(work->set, &work->pending, work->err);
    if (rc < 0)
        return rc;
    ignored_mark(work->set, &work->pending);
    return choice_make(work->set->manifest.folder, &work->pending, choice, work->err);
}

static void describe(struct work *work)
{
    work->outcome->answer = listing_of_set(work->set);
    listing_add_changes(work->outcome->answer, work->set, &work->pending, &work->warnings);
}

static void note_touched(struct work *work, const char *path)
{
    strlist_push(&work->outcome->touched, mem_printf("%s/%s", work->set->manifest.folder, path));
}

static void note_chosen(struct work *work)
{
    for (size_t i = 0; i < work->pending.count; i++)
        if (work->pending.changes[i].is_chosen && change_is_listed(&work->pending.changes[i]))
            note_touched(work, work->pending.changes[i].path);
}

static int list(struct work *work)
{
    int rc = load(work, &(struct choice){work->order->paths, work->order->with_ignored, true});
    if (rc < 0)
        return rc;
    if (upkeep_is_interrupted(work->set))
        strlist_add(&work->warnings,
                    "an apply was interrupted: apply again to finish it, or revert "
                    "to take it back");
    describe(work);
    return 0;
}

static int diff(struct work *work)
{
    AUTO_BUF patch = buf_with_max(PATCH_MAX);
    int rc = list(work);
    if (rc == 0 && (rc = patch_make(work->set, &work->pending, &patch, work->err)) == 0)
        json_object_set_new(work->outcome->answer, "diff_base64",
                            codec_json_base64(buf_bytes(&patch)));
    return rc;
}

/* Says how many changes still wait. A finished set with none goes, if `may_go`. */
static int close_out(struct work *work, bool may_go)
{
    AUTO_PENDING left = {0};
    int rc = pending_load(work->set, &left, work->err);
    size_t count = 0;
    for (size_t i = 0; i < left.count; i++)
        count += change_is_listed(&left.changes[i]);
    json_object_update_new(work->outcome->answer, json_pack("{sI sb}", "pending", (json_int_t)count,
                                                            "interrupted", false));
    if (rc == 0 && may_go && work->set->is_finished && !count)
        return store_remove(work->set->store_fd, work->set->id, work->err);
    apply_forget(work->set);
    return rc;
}

/* The changes that an interrupted apply had made, as they were when it began. */
static int conclude(struct work *work)
{
    AUTO_LEDGER applied = {0};
    int rc = ledger_read(work->set->fd, SET_APPLIED, &applied, work->err);
    if (rc < 0 || (rc = apply_conclude(work->set, work->err)) < 0)
        return rc;
    for (size_t i = 0; i < applied.count; i++)
        note_touched(work, applied.entries[i].path);
    strlist_add(&work->warnings,
                "the interrupted apply had written all its changes, and is now finished");
    if ((rc = load(work, &(struct choice){&(struct strlist){0}})) < 0)
        return rc;
    describe(work);
    return close_out(work, true);
}

/* An interrupted apply is finished by taking it back, and choosing the same changes again. */
static int choose_again(struct work *work)
{
    AUTO_LEDGER journal = {0};
    AUTO_STRLIST edited = {0};
    int rc = ledger_read(work->set->fd, SET_JOURNAL, &journal, work->err);
    if (rc < 0 || (rc = apply_take_back(work->set, &edited, &work->warnings, work->err)) < 0 ||
        (rc = load(work, &(struct choice){&(struct strlist){0}})) < 0)
        return rc;
    for (size_t i = 0; i < journal.count; i++) {
        struct change *change = pending_find(&work->pending, journal.entries[i].path);
        if (change)
            change->is_chosen = !strlist_has(&edited, change->path);
    }
    return 0;
}

static int apply(struct work *work)
{
    const struct changeset_task *order = work->order;
    AUTO_FD lock = store_lock_folder(work->set->store_fd, work->set->folder_fd, work->err);
    if (lock < 0)
        return lock;
    bool resumes = upkeep_is_interrupted(work->set);
    if (kept_set_has(work->set, SET_APPLIED))
        return conclude(work);
    int rc = resumes ? choose_again(work)
                     : load(work, &(struct choice){order->paths, order->with_ignored});
    if (rc < 0)
        return rc;
    rc = apply_chosen(work->set, &work->pending, &work->outcome->conflicts, work->err);
    if (rc < 0)
        return rc;
    if (resumes)
        strlist_add(&work->warnings, "this finished the interrupted apply, and did nothing else");
    note_chosen(work);
    describe(work);
    listing_add_cautions(work->outcome->answer, &work->warnings);
    return close_out(work, work->outcome->touched.count > 0);
}

static int revert(struct work *work)
{
    if (!upkeep_is_interrupted(work->set))
        return err_refuse(work->err, ERR_INVALID, "no apply of %s was interrupted", work->set->id);
    if (kept_set_has(work->set, SET_APPLIED))
        return err_refuse(work->err, ERR_INVALID,
                          "the apply had written all its changes; apply again to tidy up");
    AUTO_FD lock = store_lock_folder(work->set->store_fd, work->set->folder_fd, work->err);
    int rc = lock < 0 ? lock : choose_again(work);
    if (rc < 0)
        return rc;
    note_chosen(work);
    describe(work);
    return close_out(work, false);
}

/* A new folder goes with the last change in it. */
static void choose_emptied_folders(struct pending *pending)
{
    for (size_t i = pending->count; i-- > 0;) {
        struct change *change = &pending->changes[i];
        if (!change->is_implied || !change->after.mode || change->is_chosen)
            continue;
        size_t at, end = ledger_inside(&pending->ledger, change->path, &at);
        while (at < end && pending->changes[at].is_chosen)
            at++;
        change->is_chosen = at == end;
    }
}

static int discard(struct work *work)
{
    if (upkeep_is_interrupted(work->set))
        return err_refuse(work->err, ERR_INVALID,
                          "an apply was interrupted: first apply again to "
                          "finish it, or revert to take it back");
    int rc = load(work, &(struct choice){work->order->paths, true, true});
    choose_emptied_folders(&work->pending);
    AUTO_LEDGER dropped = {0};
    for (size_t i = 0; rc == 0 && i < work->pending.count; i++) {
        const struct change *change = &work->pending.changes[i];
        if (change->is_chosen)
            rc = ledger_add(&dropped, change->path, change->after, change->base, work->err);
    }
    if (rc < 0 || (rc = kept_set_settle(work->set, &dropped, work->err)) < 0)
        return rc;
    note_chosen(work);
    describe(work);
    strlist_free(&work->warnings);
    return close_out(work, true);
}

static int enter(struct work *work)
{
    struct kept_set *set = work->set;
    int rc = kept_set_enter(set, work->err);
    if (rc < 0 || set->is_finished || store_is_held(set->store_fd, set->fd))
        return rc;
    if ((rc = upkeep_finish(set, work->err)) > 0)
        kept_set_prune(set->fd, set->manifest.kind);
    return rc < 0 ? rc : 0;
}

/* A set can always be discarded whole: if it is damaged, too large to list, or its folder is gone.
 */
static int discard_unread(struct work *work, int rc)
{
    const struct kept_set *set = work->set;
    if (work->order->verb != CHANGES_DISCARD || work->order->paths || set->lock < 0 ||
        work->err->kind == ERR_SHORTAGE || store_is_held(set->store_fd, set->fd) ||
        (set->folder_fd >= 0 && upkeep_is_interrupted(set)))
        return rc;
    strlist_push(&work->warnings, mem_printf("it was discarded unread: %s", work->err->text));
    json_decref(work->outcome->answer);
    work->outcome->answer =
        json_pack("{ss s[] si}", "change_set", set->id, "changes", "pending", 0);
    return store_remove(set->store_fd, set->id, work->err);
}

static int perform_on_set(struct work *work, int store_fd)
{
    static int (*const verbs[])(struct work * work) = {
        [CHANGES_LIST] = list,       [CHANGES_DIFF] = diff,     [CHANGES_APPLY] = apply,
        [CHANGES_DISCARD] = discard, [CHANGES_REVERT] = revert,
    };
    const struct changeset_task *order = work->order;
    int rc = kept_set_open(work->set, store_fd, order->id, work->err);
    if (!is_in_scope(work->set, order->scope))
        return store_refuse_missing(order->id, work->err);
    if (rc < 0 || (rc = enter(work)) < 0 || (rc = verbs[order->verb](work)) < 0)
        rc = discard_unread(work, rc);
    if (rc == 0)
        json_object_set_new(work->outcome->answer, "warnings", texts(&work->warnings));
    return rc;
}

int changeset_perform(const struct changeset_task *order, struct changeset_outcome *outcome,
                      struct err *err)
{
    AUTO_FD store_fd = store_open(order->tenant, NULL, err);
    if (store_fd < 0)
        return store_fd;
    if (order->verb == CHANGES_SETS)
        return list_sets(store_fd, order->scope, &outcome->answer, err);
    AUTO_KEPT_SET set = KEPT_SET_CLOSED;
    struct work work = {order, outcome, &set, .err = err};
    int rc = perform_on_set(&work, store_fd);
    pending_free(&work.pending);
    strlist_free(&work.warnings);
    return rc;
}
