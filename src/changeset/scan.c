#include "changeset/scan.h"

#include "base/fd.h"
#include "changeset/walk.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define NOTHING ((struct file_state){0})

struct scanner {
    const struct scan_order *order;
    struct ledger *touched;
    bool *is_seen;          /* for each entry of the baseline */
    struct strlist orphans; /* copied up from files that the host no longer has */
    bool has_removed;
    struct walk walk;
    struct err *err;
};

/* A folder of the overlay. Either side may be missing. */
struct layers {
    DIR *upper, *lower;
    bool is_opaque;  /* nothing of the host's shows through */
    bool was_moved;  /* on the host, since the review began; or a folder above it was */
    bool was_edited; /* the host has added or removed a name here, or in the nearest one above */
};

static int fail(const struct scanner *scanner)
{
    return err_sys(scanner->err, "look for changes at %s", scanner->walk.path);
}

/* Of a folder that was there a moment ago. */
static bool has_gone(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

static int look(const struct scanner *scanner, DIR *dir, const char *name, struct stat *info)
{
    if (dir && fstatat(dirfd(dir), name, info, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    *info = (struct stat){0};
    return !dir || errno == ENOENT ? 0 : fail(scanner);
}

static int fd_of(DIR *dir)
{
    return dir ? dirfd(dir) : -1;
}

static DIR *enter_tree(int parent, const char *name)
{
    file_unlock_folder(parent, name, S_IRUSR | S_IXUSR);
    return fd_open_dir(parent, name);
}

/* The baseline knows better than `host`, if it has the path. */
static int note(struct scanner *scanner, struct file_state tree, struct file_state host)
{
    const struct ledger *baseline = scanner->order->baseline;
    const struct ledger_entry *known = ledger_find(baseline, scanner->walk.path);
    if (known)
        scanner->is_seen[known - baseline->entries] = true;
    if (known && file_state_same(&known->tree, &tree))
        return 0;
    return ledger_add(scanner->touched, scanner->walk.path, tree, known ? known->host : host,
                      scanner->err);
}

static int scan_copy(struct scanner *scanner, int parent, const char *name)
{
    AUTO_DIR dir = enter_tree(parent, name);
    if (!dir)
        return has_gone() && scanner->walk.len ? 0 : fail(scanner);
    size_t len = scanner->walk.len;
    for (struct dirent *entry; errno = 0, (entry = fd_next_entry(dir));) {
        walk_to(&scanner->walk, len, entry->d_name);
        struct stat info;
        int rc = look(scanner, dir, entry->d_name, &info);
        if (rc == 0 && info.st_mode)
            rc = note(scanner, file_state_of(&info), NOTHING);
        if (rc == 0 && S_ISDIR(info.st_mode) && walk_can_enter(scanner->walk.path))
            rc = scan_copy(scanner, dirfd(dir), entry->d_name);
        if (rc < 0)
            return rc;
    }
    return errno ? fail(scanner) : 0;
}

/* In an overlay too: what the run made itself leaves no whiteout, even once it has been applied. */
static int note_unseen(struct scanner *scanner)
{
    const struct ledger *baseline = scanner->order->baseline;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < baseline->count; i++) {
        const struct ledger_entry *known = &baseline->entries[i];
        if (!scanner->is_seen[i] && known->tree.mode)
            rc = ledger_add(scanner->touched, known->path, NOTHING, known->host, scanner->err);
    }
    return rc;
}

/* Some file systems keep only seconds. */
static bool is_recent(const struct scanner *scanner, int64_t time_ns)
{
    int64_t began = scanner->order->manifest->began_ns, second = 1000000000;
    return time_ns >= (time_ns % second ? began : began - began % second);
}

static bool is_opaque(DIR *upper)
{
    char value;
    return fgetxattr(dirfd(upper), "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

static bool was_copied_up(DIR *upper, const char *name)
{
    AUTO_FD fd = file_open(fd_of(upper), name, false);
    return fd >= 0 && fgetxattr(fd, "user.overlay.origin", NULL, 0) >= 0;
}

static int scan_layers(struct scanner *scanner, const struct layers *layers);

static int descend(struct scanner *scanner, const struct layers *above, const char *name,
                   const struct file_state *tree, const struct file_state *host)
{
    AUTO_DIR upper = S_ISDIR(tree->mode) ? enter_tree(fd_of(above->upper), name) : NULL;
    if (S_ISDIR(tree->mode) && !upper)
        return has_gone() ? 0 : fail(scanner);
    AUTO_DIR lower = S_ISDIR(host->mode) ? fd_open_dir(fd_of(above->lower), name) : NULL;
    if (S_ISDIR(host->mode) && !lower && errno != EACCES)
        return fail(scanner);
    /* A folder's two times differ when it was the folder itself that changed last. */
    bool is_new = lower && is_recent(scanner, host->changed_ns);
    struct layers layers = {upper, lower, above->is_opaque || !upper || is_opaque(upper),
                            above->was_moved || (is_new && host->changed_ns != host->modified_ns),
                            lower ? is_new : above->was_edited};
    return scan_layers(scanner, &layers);
}

static int scan_entry(struct scanner *scanner, const struct layers *layers, const char *name,
                      const struct stat *upper)
{
    struct stat lower;
    int rc = look(scanner, layers->lower, name, &lower);
    if (rc < 0)
        return rc;
    bool is_whiteout = S_ISCHR(upper->st_mode) && upper->st_rdev == 0;
    struct file_state tree = is_whiteout ? NOTHING : file_state_of(upper);
    struct file_state host = file_state_of(&lower);
    const char *path = scanner->walk.path;
    if (!tree.mode && gitignore_covers(scanner->order->hide, path, S_ISDIR(host.mode)))
        return 0;
    scanner->has_removed |= !tree.mode;
    if (S_ISREG(tree.mode) && !host.mode && layers->was_edited &&
        was_copied_up(layers->upper, name))
        strlist_add(&scanner->orphans, path);
    bool is_stale = host.mode && !S_ISDIR(host.mode) &&
                    (layers->was_moved || is_recent(scanner, host.changed_ns));
    rc = note(scanner, tree, is_stale ? FILE_STATE_UNKNOWN : host);
    if (rc == 0 && (S_ISDIR(tree.mode) || S_ISDIR(host.mode)) && walk_can_enter(path))
        rc = descend(scanner, layers, name, &tree, &host);
    return rc;
}

/* Goes through the upper folder's names, or those that only the lower one has. */
static int scan_side(struct scanner *scanner, const struct layers *layers, DIR *side, size_t len)
{
    for (struct dirent *entry; errno = 0, (entry = fd_next_entry(side));) {
        walk_to(&scanner->walk, len, entry->d_name);
        struct stat upper;
        int rc = look(scanner, layers->upper, entry->d_name, &upper);
        if (rc == 0 && (side == layers->upper) == (upper.st_mode != 0))
            rc = scan_entry(scanner, layers, entry->d_name, &upper);
        if (rc < 0)
            return rc;
    }
    return errno ? fail(scanner) : 0;
}

static int scan_layers(struct scanner *scanner, const struct layers *layers)
{
    size_t len = scanner->walk.len;
    int rc = layers->upper ? scan_side(scanner, layers, layers->upper, len) : 0;
    if (rc == 0 && layers->lower && layers->is_opaque)
        rc = scan_side(scanner, layers, layers->lower, len);
    return rc;
}

static int scan_overlay(struct scanner *scanner)
{
    const struct scan_order *order = scanner->order;
    AUTO_DIR upper = enter_tree(order->set_fd, order->tree_name);
    AUTO_DIR lower = upper ? fd_open_dir(order->folder_fd, ".") : NULL;
    struct stat info;
    if (!lower || fstat(order->folder_fd, &info) < 0)
        return fail(scanner);
    struct file_state top = file_state_of(&info);
    bool is_new = is_recent(scanner, top.changed_ns);
    return scan_layers(
        scanner,
        &(struct layers){upper, lower, false, is_new && top.changed_ns != top.modified_ns, is_new});
}

/* The host has removed them, unless it was the run that brought them here from another name. */
static void mark_orphans(const struct scanner *scanner)
{
    for (size_t i = 0; !scanner->has_removed && i < scanner->orphans.count; i++) {
        struct ledger_entry *entry = ledger_find(scanner->touched, scanner->orphans.items[i]);
        if (entry)
            entry->host = FILE_STATE_UNKNOWN;
    }
}

int scan_tree(const struct scan_order *order, struct ledger *touched, struct err *err)
{
    AUTO_FREE bool *is_seen = mem_alloc(order->baseline->count + 1);
    struct scanner scanner = {order, touched, is_seen, .err = err};
    int rc = order->manifest->kind == CHANGESET_OVERLAY
                 ? scan_overlay(&scanner)
                 : scan_copy(&scanner, order->set_fd, order->tree_name);
    if (rc == 0)
        rc = note_unseen(&scanner);
    ledger_sort(touched);
    mark_orphans(&scanner);
    strlist_free(&scanner.orphans);
    return rc;
}
