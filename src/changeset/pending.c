#include "changeset/pending.h"

#include "base/fd.h"
#include "base/lent_name.h"
#include "base/path.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "changeset/walk.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

void pending_free(struct pending *pending)
{
    ledger_free(&pending->ledger);
    free(pending->changes);
    *pending = (struct pending){0};
}

struct change *pending_find(const struct pending *pending, const char *path)
{
    const struct ledger_entry *entry = ledger_find(&pending->ledger, path);
    return entry ? &pending->changes[entry - pending->ledger.entries] : NULL;
}

const char *withheld_reason(enum withheld why)
{
    static const char *const reasons[] = {
        [WITHHELD_GIT] = "it is git's own",
        [WITHHELD_GUARDED] = "it is guarded",
        [WITHHELD_HIDDEN] = "the host's file or folder there is hidden, or another user's",
        [WITHHELD_FOREIGN] = "its folder is another user's",
        [WITHHELD_SPECIAL] = "it is a socket, a pipe or a device",
        [WITHHELD_DEEP] = "it is nested too deeply",
    };
    return reasons[why];
}

bool change_is_listed(const struct change *change)
{
    return !change->withheld && !change->is_implied;
}

bool change_conflicts(const struct change *change)
{
    return !file_state_same(&change->before, &change->base);
}

mode_t change_permissions(const struct change *change)
{
    mode_t old = S_ISREG(change->before.mode) ? (mode_t)change->before.mode : 0;
    mode_t mode = (mode_t)change->after.mode & 0777 & (old | ~(mode_t)(S_IWGRP | S_IWOTH));
    return S_ISDIR(change->after.mode) ? mode | S_IRWXU : mode;
}

/* In any spelling that some file system takes for ".git". Returns what follows it, or NULL. */
static const char *after_git_folder(const char *path)
{
    for (const char *part = path; *part; part += *part == '/' || *part == '\\') {
        size_t len = strncasecmp(part, ".git", 4) == 0    ? 4
                     : strncasecmp(part, "git~1", 5) == 0 ? 5
                                                          : 0;
        const char *end = part + len + strspn(part + len, ". ");
        if (len && (!*end || strchr("/\\:", *end)))
            return end;
        part += strcspn(part, "/\\");
    }
    return NULL;
}

static bool is_commit(const struct change *change)
{
    const char *inside = after_git_folder(change->path);
    return inside && S_ISREG(change->after.mode) &&
           (strstr(inside, "/refs/") || strstr(inside, "/reftable/") ||
            text_ends(inside, "/logs/HEAD"));
}

/* In any letter case, since some file systems make no difference. */
static bool lies_in(const char *path, const char *folder)
{
    size_t len = strlen(folder);
    return !len || (strncasecmp(path, folder, len) == 0 && strchr("/", path[len]));
}

/* A link on the way to a guarded name would choose what that name leads to. */
static bool is_guarded(const struct kept_set *set, const struct change *change)
{
    const struct strlist *guarded = &set->manifest.guarded;
    for (size_t i = 0; i < guarded->count; i++)
        if (lies_in(change->path, guarded->items[i]) ||
            (S_ISLNK(change->after.mode) && lies_in(guarded->items[i], change->path)))
            return true;
    return strcasestr(change->path, STAGING_PREFIX);
}

static bool is_special(const struct file_state *state)
{
    return state->mode && !S_ISREG(state->mode) && !S_ISDIR(state->mode) && !S_ISLNK(state->mode);
}

/* Goes down the path for as long as the host has it. A folder that is hidden or closed is so with
 * all that is in it, or could be put there. */
static enum withheld judge_way(const struct kept_set *set, const char *whole)
{
    if (!set->hide.count && geteuid() != 0)
        return WITHHELD_NOT;
    AUTO_FREE char *path = mem_strdup(whole);
    enum withheld why = WITHHELD_NOT;
    for (char *end = path;; *end++ = '/') {
        end = strchrnul(end, '/');
        bool is_last = !*end;
        *end = '\0';
        struct stat info;
        if (fstatat(set->folder_fd, path, &info, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT ? why : WITHHELD_HIDDEN;
        if (gitignore_matches(&set->hide, path, S_ISDIR(info.st_mode)) ||
            file_is_foreign(&info, set->folder_fd))
            return WITHHELD_HIDDEN;
        if (is_last || !S_ISDIR(info.st_mode))
            return why;
        why = file_is_foreign_to_write(&info, set->folder_fd) ? WITHHELD_FOREIGN : WITHHELD_NOT;
    }
}

static enum withheld why_withheld(const struct kept_set *set, const struct change *change)
{
    if (after_git_folder(change->path))
        return WITHHELD_GIT;
    enum withheld why = judge_way(set, change->path);
    if (why)
        return why;
    if (is_guarded(set, change))
        return WITHHELD_GUARDED;
    if (is_special(&change->before) || is_special(&change->after))
        return WITHHELD_SPECIAL;
    bool is_folder = S_ISDIR(change->after.mode) || S_ISDIR(change->before.mode);
    return is_folder && !walk_can_enter(change->path) ? WITHHELD_DEEP : WITHHELD_NOT;
}

static bool same_content(const struct kept_set *set, const char *path)
{
    enum { CHUNK = 64 * 1024 };
    AUTO_FD host = file_open(set->folder_fd, path, false);
    AUTO_FD tree = file_open(set->tree_fd, path, true);
    AUTO_FREE char *chunks = mem_resize(NULL, 2, CHUNK);
    for (ssize_t len; host >= 0 && tree >= 0 && (len = read(host, chunks, CHUNK)) >= 0;) {
        if (read(tree, chunks + CHUNK, CHUNK) != len ||
            memcmp(chunks, chunks + CHUNK, (size_t)len) != 0)
            return false;
        if (!len)
            return true;
    }
    return false;
}

static bool same_target(const struct kept_set *set, const struct change *change)
{
    AUTO_BUF before = buf_with_max(PATH_MAX);
    AUTO_BUF after = buf_with_max(PATH_MAX);
    return file_read(set->folder_fd, change->path, &change->before, false, &before) == 0 &&
           file_read(set->tree_fd, change->path, &change->after, true, &after) == 0 &&
           strcmp(buf_text(&before), buf_text(&after)) == 0;
}

static bool is_our_own(const struct change *change)
{
    const char *name = path_name(change->path);
    return !change->before.mode && S_ISREG(change->after.mode) &&
           (fnmatch(LENT_SCRIPT_PATTERN, name, 0) == 0 || text_starts(name, WHOLE_FILE_PREFIX));
}

/* What can't be read counts as different. A hidden file is not compared, which would tell whether
 * a guess at its content was right. */
static bool is_change(const struct kept_set *set, const struct change *change)
{
    const struct file_state *before = &change->before, *after = &change->after;
    if (change->withheld == WITHHELD_HIDDEN)
        return after->mode && !(S_ISDIR(after->mode) && S_ISDIR(before->mode));
    if ((before->mode & S_IFMT) != (after->mode & S_IFMT))
        return !is_our_own(change);
    if (S_ISLNK(after->mode))
        return !same_target(set, change);
    return S_ISREG(after->mode) &&
           (before->size != after->size || (before->mode & 0777) != change_permissions(change) ||
            !same_content(set, change->path));
}

static bool has_entries(int top, const char *path)
{
    AUTO_FD fd = fd_open_beneath(top, path, O_PATH | O_DIRECTORY, 0);
    AUTO_DIR dir = fd < 0 ? NULL : fd_open_dir(fd, ".");
    return dir && fd_next_entry(dir);
}

/* A folder that the run removed stays, if the host has other things in it. */
static void mark_implied(const struct kept_set *set, struct pending *pending)
{
    for (size_t i = 0, first; i < pending->count; i++) {
        struct change *change = &pending->changes[i];
        bool comes = !change->before.mode && S_ISDIR(change->after.mode);
        bool goes = S_ISDIR(change->before.mode) && !change->after.mode;
        change->is_implied = !change->withheld && (comes || goes) &&
                             (ledger_inside(&pending->ledger, change->path, &first) > first ||
                              (goes && has_entries(set->folder_fd, change->path)));
    }
}

int pending_load(const struct kept_set *set, struct pending *pending, struct err *err)
{
    AUTO_LEDGER touched = {0};
    int rc = kept_set_touched(set, &touched, err);
    if (rc < 0)
        return rc;
    pending->changes = mem_resize(NULL, touched.count + 1, sizeof *pending->changes);
    for (size_t i = 0; i < touched.count; i++) {
        const struct ledger_entry *entry = &touched.entries[i];
        struct change change = {entry->path, .after = entry->tree, .base = entry->host};
        rc = file_state_at(set->folder_fd, entry->path, &change.before);
        /* A copy lacks the folders that are closed to us, so the run may have made its own. */
        if (rc < 0 && (rc != -EACCES || entry->host.mode))
            return err_set(err, rc, "look at %s: %s", entry->path, strerror(-rc));
        change.withheld = rc < 0 ? WITHHELD_HIDDEN : why_withheld(set, &change);
        /* A walk of a tree that is changing may meet a name twice. */
        if (pending_find(pending, entry->path) || !is_change(set, &change))
            continue;
        if ((rc = ledger_add(&pending->ledger, entry->path, entry->tree, entry->host, err)) < 0)
            return rc;
        change.path = pending->ledger.entries[pending->count].path;
        pending->changes[pending->count++] = change;
        pending->has_commits |= is_commit(&change);
    }
    mark_implied(set, pending);
    return 0;
}

bool pending_matters(const struct pending *pending)
{
    for (size_t i = 0; i < pending->count; i++)
        if (pending->changes[i].withheld != WITHHELD_GIT && !pending->changes[i].is_implied)
            return true;
    return pending->has_commits;
}

int pending_finish(struct kept_set *set, struct err *err)
{
    AUTO_PENDING pending = {0};
    int rc = pending_load(set, &pending, err);
    if (rc < 0)
        return rc;
    bool matters = pending_matters(&pending);
    rc = kept_set_keep(set, matters ? &pending.ledger : &(struct ledger){0}, err);
    return rc < 0 ? rc : matters;
}
