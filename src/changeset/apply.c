#include "changeset/apply.h"

#include "base/fd.h"
#include "changeset/apply_plan.h"
#include "changeset/moves.h"
#include "changeset/upkeep.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CONFLICTS_NAMED 400 /* bytes */

static char *staging_name(const struct kept_set *set)
{
    return mem_printf(STAGING_PREFIX "%s", set->id);
}

static int open_staging(const struct kept_set *set)
{
    AUTO_FREE char *name = staging_name(set);
    return fd_open_beneath(set->folder_fd, name, O_RDONLY | O_DIRECTORY, 0);
}

/* Whatever is still in it is the user's, and is kept under the name that `leftovers` gives. */
static int remove_staging(const struct kept_set *set, const char *leftovers, struct err *err)
{
    AUTO_FREE char *name = staging_name(set);
    if (unlinkat(set->folder_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT ||
        (errno == ENOTEMPTY && renameat(set->folder_fd, name, set->folder_fd, leftovers) == 0))
        return 0;
    return err_sys(err, "remove %s/%s", set->manifest.folder, name);
}

static char *leftovers_name(void)
{
    char id[CODEC_UUID_SIZE];
    codec_uuid(id);
    return mem_printf(STAGING_PREFIX "originals-%.8s", id);
}

void apply_forget(const struct kept_set *set)
{
    unlinkat(set->fd, SET_JOURNAL, 0);
    unlinkat(set->fd, SET_APPLIED, 0);
}

int apply_conclude(const struct kept_set *set, struct err *err)
{
    AUTO_LEDGER applied = {0};
    AUTO_LEDGER journal = {0};
    int rc = ledger_read(set->fd, SET_APPLIED, &applied, err);
    if (rc < 0 || (rc = kept_set_settle(set, &applied, err)) < 0)
        return rc;
    AUTO_FD staging = open_staging(set);
    if (staging >= 0 && (rc = ledger_read(set->fd, SET_JOURNAL, &journal, err)) < 0)
        return rc;
    for (size_t i = 0; i < journal.count; i++)
        moves_clear(&(struct moves){set->folder_fd, staging, &journal}, i, true);
    AUTO_FREE char *leftovers = leftovers_name();
    return remove_staging(set, leftovers, err);
}

/* What is known once the moves are undone. */
struct undone {
    char *leftovers;
    struct ledger back;
    struct strlist *edited, *warnings;
};

static void note_edited(struct undone *undone, const struct moves *moves, size_t index)
{
    const char *path = moves->ledger->entries[index].path;
    char name[MOVES_NAME_SIZE];
    AUTO_FREE char *original =
        moves_find_old(moves, index, name)
            ? mem_printf("; the original is kept as %s/%s", undone->leftovers, name)
            : NULL;
    if (!original && !moves_was_placed(moves, index))
        return;
    strlist_add(undone->edited, path);
    strlist_push(undone->warnings, mem_printf("%s has been changed since, and stays as it is%s",
                                              path, original ? original : ""));
}

static bool is_back(const struct moves *moves, size_t index, struct file_state *now)
{
    const struct ledger_entry *entry = &moves->ledger->entries[index];
    return file_state_at(moves->folder_fd, entry->path, now) == 0 &&
           file_state_alike(now, &entry->host);
}

/* Our renaming and linking has moved the change times of the paths that are back, which is no
 * conflict. Two of them may be one file, so all is cleared before any is looked at for that. */
static int account(struct undone *undone, const struct moves *moves, struct err *err)
{
    struct file_state now;
    for (size_t i = 0; i < moves->ledger->count; i++) {
        bool is_original = is_back(moves, i, &now);
        if (!is_original)
            note_edited(undone, moves, i);
        moves_clear(moves, i, is_original);
    }
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < moves->ledger->count; i++)
        if (is_back(moves, i, &now) && now.mode)
            rc = ledger_add(&undone->back, moves->ledger->entries[i].path, FILE_STATE_UNKNOWN, now,
                            err);
    return rc;
}

int apply_take_back(const struct kept_set *set, struct strlist *edited, struct strlist *warnings,
                    struct err *err)
{
    AUTO_FD staging = open_staging(set);
    if (staging < 0)
        return staging == -ENOENT ? 0 : err_sys(err, "open the apply's staging folder");
    AUTO_LEDGER journal = {0};
    struct moves moves = {set->folder_fd, staging, &journal};
    AUTO_FREE char *leftovers = leftovers_name();
    struct undone undone = {leftovers, .edited = edited, .warnings = warnings};
    int rc = ledger_read(set->fd, SET_JOURNAL, &journal, err);
    if (rc == 0 && (rc = moves_undo(&moves, err)) == 0 && (rc = account(&undone, &moves, err)) == 0)
        rc = kept_set_settle(set, &undone.back, err);
    ledger_free(&undone.back);
    return rc < 0 ? rc : remove_staging(set, leftovers, err);
}

/* A folder that could not go, since something is still in it, stays pending. */
static int commit(const struct kept_set *set, const struct pending *pending,
                  const struct ledger *moves, struct err *err)
{
    AUTO_LEDGER applied = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < moves->count; i++) {
        const struct ledger_entry *move = &moves->entries[i];
        const struct change *change = pending_find(pending, move->path);
        struct file_state now;
        if (file_state_at(set->folder_fd, move->path, &now) < 0 ||
            !file_state_alike(&now, &move->tree))
            now = FILE_STATE_UNKNOWN;
        if (change && !(S_ISDIR(change->before.mode) && !change->after.mode && now.mode))
            rc = ledger_add(&applied, move->path, change->after, now, err);
    }
    return rc < 0 ? rc : ledger_write(set->fd, SET_APPLIED, &applied, true, err);
}

static int make_moves(const struct kept_set *set, struct ledger *ledger, struct strlist *conflicts,
                      struct err *err)
{
    AUTO_FREE char *name = staging_name(set);
    AUTO_FD staging = mkdirat(set->folder_fd, name, 0700) < 0 ? -1 : open_staging(set);
    if (staging < 0)
        return err_sys(err, "make %s/%s", set->manifest.folder, name);
    struct moves moves = {set->folder_fd, staging, ledger};
    const char *conflict = NULL;
    int rc = moves_stage(&moves, set->tree_fd, err);
    if (rc == 0 && (rc = ledger_write(set->fd, SET_JOURNAL, ledger, true, err)) == 0)
        rc = moves_make(&moves, &conflict, err);
    if (conflict)
        strlist_add(conflicts, conflict);
    return rc;
}

static int refuse_conflicts(const struct strlist *conflicts, struct err *err)
{
    AUTO_BUF names = buf_with_max(CONFLICTS_NAMED);
    size_t named = 0;
    while (named < conflicts->count &&
           buf_printf(&names, "%s%s", named ? ", " : "", conflicts->items[named]) == 0)
        named++;
    AUTO_FREE char *more = mem_printf(" and %zu more", conflicts->count - named);
    return err_refuse(err, ERR_BUSY,
                      "nothing was applied, since the host has changed %s%s meanwhile; apply the "
                      "other paths, or discard these",
                      buf_text(&names), named < conflicts->count ? more : "");
}

static int give_up(const struct kept_set *set, const struct strlist *conflicts, int rc,
                   struct err *err)
{
    AUTO_STRLIST edited = {0};
    AUTO_STRLIST warnings = {0};
    struct err undoing, why = *err;
    unlinkat(set->fd, SET_APPLIED, 0);
    if (apply_take_back(set, &edited, &warnings, &undoing) < 0)
        return err_set(err, rc, "the apply is half done (%s), and can't be taken back yet (%s)",
                       why.text, undoing.text);
    apply_forget(set);
    return conflicts->count ? refuse_conflicts(conflicts, err)
                            : err_wrap(err, rc, "nothing was applied");
}

int apply_chosen(const struct kept_set *set, struct pending *pending, struct strlist *conflicts,
                 struct err *err)
{
    AUTO_LEDGER moves = {0};
    int rc = apply_plan(set, pending, &moves, conflicts, err);
    if (rc == 0 && conflicts->count) {
        apply_forget(set); /* an earlier one, which has been taken back */
        return refuse_conflicts(conflicts, err);
    }
    if (rc < 0 || !moves.count || (rc = ledger_write(set->fd, SET_JOURNAL, &moves, true, err)) < 0)
        return rc;
    if ((rc = make_moves(set, &moves, conflicts, err)) < 0 ||
        (rc = commit(set, pending, &moves, err)) < 0)
        return give_up(set, conflicts, rc, err);
    rc = apply_conclude(set, err);
    return rc < 0 ? err_wrap(err, rc, "the changes were applied, but apply again to tidy up") : 0;
}
