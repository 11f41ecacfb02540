#include "changeset/choice.h"

#include "base/path.h"

#include <string.h>

/* The changes at one path and beneath it. */
struct span {
    struct change *own; /* may be NULL */
    struct change *inside;
    size_t count;
};

/* Returns how many it took that a listing shows. */
static size_t take(const struct span *span, const struct choice *choice)
{
    size_t taken = 0;
    for (size_t i = 0; i < span->count + (span->own != NULL); i++) {
        struct change *change = i < span->count ? &span->inside[i] : span->own;
        if (change->withheld ? !choice->with_withheld : change->is_ignored && !choice->with_ignored)
            continue;
        change->is_chosen = true;
        taken += !change->is_implied;
    }
    return taken;
}

static int refuse(const struct span *span, const char *path, struct err *err)
{
    enum withheld why = span->own ? span->own->withheld : WITHHELD_NOT;
    for (size_t i = 0; !why && i < span->count; i++)
        why = span->inside[i].withheld;
    if (why)
        return err_refuse(err, ERR_FORBIDDEN, "%s is never applied: %s", path,
                          withheld_reason(why));
    return err_refuse(err, ERR_INVALID, "no change is pending at %s", path);
}

static int choose_path(const char *folder, struct pending *pending, const struct choice *choice,
                       const char *given, struct err *err)
{
    AUTO_FREE char *whole = path_absolute(folder, given);
    if (!*given || !path_within(whole, folder))
        return err_refuse(err, ERR_INVALID, "'%s' is not a path in %s", given, folder);
    const char *path = whole + strlen(folder);
    if (!*path) {
        take(&(struct span){NULL, pending->changes, pending->count}, choice);
        return 0;
    }
    size_t first, end = ledger_inside(&pending->ledger, ++path, &first);
    struct span span = {pending_find(pending, path), pending->changes + first, end - first};
    if (take(&span, choice) || take(&span, &(struct choice){NULL, true, choice->with_withheld}))
        return 0;
    return refuse(&span, given, err);
}

int choice_make(const char *folder, struct pending *pending, const struct choice *choice,
                struct err *err)
{
    int rc = choice->paths ? 0 : choose_path(folder, pending, choice, ".", err);
    for (size_t i = 0; rc == 0 && choice->paths && i < choice->paths->count; i++)
        rc = choose_path(folder, pending, choice, choice->paths->items[i], err);
    return rc;
}
