/* inotify is silent on two ways to change a file.
 *
 * A write through a mapping: so a file is a suspect for as long as it is open.
 *
 * A write through another hard link is told under that name alone. So a walk is needed when a name
 * came and went before we saw what it stood for, and when there is a new folder, in which that may
 * have happened unwatched. */
#include "run/folder_watch.h"

#include "base/fd.h"
#include "run/folder_tree.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <sys/vfs.h>
#include <unistd.h>

#define WATCHES_MAX 32768
#define SUSPECT_BYTES_MAX (4 * MIB)
/* The kernel merges two opens in a row, so a file that seems closed may not be. */
#define CLOSED_SUSPECTS_KEPT 8
#define READS_MAX 1024
/* Reading a folder puts four events in the queue, which a long walk must not fill. */
#define FOLDERS_BETWEEN_READS 256

#define OPENING (IN_OPEN | IN_CLOSE)
#define EVENTS                                                                                     \
    (OPENING | IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF |          \
     IN_ONLYDIR)

struct watched {
    int id; /* first, so that a pointer to an id is a key */
    LIST_ENTRY(watched) link;
    uint64_t walk;
    char *path;
};

struct suspect {
    const char *path; /* likewise */
    TAILQ_ENTRY(suspect) link;
    unsigned opens;
    bool unseen; /* made since we last looked */
    char text[];
};

/* A file that has left its name, and has not yet come to another. */
struct move {
    uint32_t cookie;
    unsigned opens;
    bool unseen;
};

struct folder_watch {
    int fd;
    void *by_id;
    LIST_HEAD(, watched) folders;
    uint64_t walk;
    size_t added; /* in this walk */
    bool useless;
    bool needs_walk;

    void *by_path;
    TAILQ_HEAD(, suspect) suspects; /* the latest first */
    size_t suspect_count;
    size_t suspect_bytes;
    struct move move;
};

static int compare_ids(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct watched *find_watched(const struct folder_watch *watch, int id)
{
    struct watched **found = tfind(&id, &watch->by_id, compare_ids);
    return found ? *found : NULL;
}

static size_t suspect_size(const char *path)
{
    return sizeof(struct suspect) + strlen(path) + 1;
}

/* Makes it the latest. NULL if there are too many. */
static struct suspect *get_suspect(struct folder_watch *watch, const char *path)
{
    struct suspect **found = tfind(&path, &watch->by_path, compare_paths), *suspect;
    if (found) {
        suspect = *found;
        TAILQ_REMOVE(&watch->suspects, suspect, link);
    } else if (watch->suspect_bytes < SUSPECT_BYTES_MAX) {
        suspect = mem_alloc(suspect_size(path));
        suspect->path = memcpy(suspect->text, path, strlen(path) + 1);
        if (!tsearch(suspect, &watch->by_path, compare_paths))
            abort();
        watch->suspect_count++;
        watch->suspect_bytes += suspect_size(path);
    } else {
        return NULL;
    }
    TAILQ_INSERT_HEAD(&watch->suspects, suspect, link);
    return suspect;
}

static void drop_suspect(struct folder_watch *watch, struct suspect *suspect)
{
    tdelete(suspect, &watch->by_path, compare_paths);
    TAILQ_REMOVE(&watch->suspects, suspect, link);
    watch->suspect_count--;
    watch->suspect_bytes -= suspect_size(suspect->path);
    free(suspect);
}

/* `move` is what the event brings to this name, if it ends a rename. */
static void follow_file(struct folder_watch *watch, struct suspect *file,
                        const struct inotify_event *event, struct move move)
{
    if (event->mask & IN_OPEN)
        file->opens++;
    if ((event->mask & IN_CLOSE) && file->opens)
        file->opens--;
    if (!(event->mask & (IN_CREATE | IN_DELETE | IN_MOVE)))
        return;
    if (event->mask & IN_MOVED_FROM)
        watch->move = (struct move){event->cookie, file->opens, file->unseen};
    else
        watch->needs_walk |= file->unseen;
    file->unseen = (event->mask & IN_CREATE) || move.unseen;
    file->opens = move.opens;
}

/* Returns the rename that was under way, if `cookie` is its own. */
static struct move end_move(struct folder_watch *watch, uint32_t cookie)
{
    struct move move = watch->move;
    watch->move = (struct move){0};
    if (move.cookie == cookie)
        return move;
    watch->needs_walk |= move.unseen;
    return watch->move;
}

static void take_event(struct folder_watch *watch, const struct inotify_event *event)
{
    const struct watched *folder = find_watched(watch, event->wd);
    bool ignored = !folder || (event->len && folder_tree_ignores(folder->path, event->name));
    struct move move = end_move(watch, ignored ? 0 : event->cookie);
    watch->needs_walk |= (event->mask & IN_Q_OVERFLOW) != 0;
    if (ignored)
        return;
    if (!event->len || (event->mask & IN_ISDIR)) {
        watch->needs_walk |= !(event->mask & OPENING);
        return;
    }
    AUTO_FREE char *path =
        mem_printf("%s%s%s", folder->path, folder->path[0] ? "/" : "", event->name);
    struct suspect *file = get_suspect(watch, path);
    if (file)
        follow_file(watch, file, event, move);
    else
        watch->needs_walk = true;
}

/* Returns whether there may be more. */
static bool read_some(struct folder_watch *watch)
{
    _Alignas(struct inotify_event) char block[16384];
    ssize_t len = read(watch->fd, block, sizeof block);
    watch->needs_walk |= len < 0 && errno != EAGAIN;
    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const void *)(block + at);
        take_event(watch, event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return len > (ssize_t)(sizeof block - 2 * sizeof(struct inotify_event) - NAME_MAX - 1);
}

bool folder_watch_read(struct folder_watch *watch, bool brief)
{
    bool more = true;
    for (size_t reads = 0; more && reads < (brief ? 1 : READS_MAX); reads++)
        more = read_some(watch);
    if (more && brief)
        return false;
    watch->needs_walk |= more;
    end_move(watch, 0);
    return true;
}

bool folder_watch_needs_walk(const struct folder_watch *watch)
{
    return watch->needs_walk;
}

void folder_watch_demand_walk(struct folder_watch *watch)
{
    watch->needs_walk = true;
}

void folder_watch_suspect(struct folder_watch *watch, const char *path)
{
    get_suspect(watch, path);
}

size_t folder_watch_count_suspects(const struct folder_watch *watch)
{
    return watch->suspect_count;
}

void folder_watch_check_suspects(struct folder_watch *watch,
                                 bool (*look)(void *context, const char *path), void *context)
{
    size_t closed = 0;
    for (struct suspect *suspect = TAILQ_FIRST(&watch->suspects), *next; suspect; suspect = next) {
        next = TAILQ_NEXT(suspect, link);
        bool seen = look(context, suspect->path);
        watch->needs_walk |= !seen;
        suspect->unseen = false;
        if (!seen || (!suspect->opens && ++closed > CLOSED_SUSPECTS_KEPT))
            drop_suspect(watch, suspect);
    }
}

static bool is_local(int fd)
{
    enum { ZFS = 0x2fc12fc1 };
    static const uint32_t kinds[] = {
        EXT4_SUPER_MAGIC,
        XFS_SUPER_MAGIC,
        BTRFS_SUPER_MAGIC,
        F2FS_SUPER_MAGIC,
        TMPFS_MAGIC,
        OVERLAYFS_SUPER_MAGIC,
        ZFS,
    };
    struct statfs info;
    if (fstatfs(fd, &info) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)info.f_type == kinds[i])
            return true;
    return false;
}

void folder_watch_begin_walk(struct folder_watch *watch)
{
    watch->walk++;
    watch->added = 0;
    watch->needs_walk = false;
}

void folder_watch_add(struct folder_watch *watch, const char *path, int fd)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int id = -1;
    if (!watch->useless && ++watch->added <= WATCHES_MAX && is_local(fd))
        id = inotify_add_watch(watch->fd, link, EVENTS);
    if ((watch->useless = id < 0))
        return;
    struct watched *folder = find_watched(watch, id);
    if (!folder) {
        folder = mem_alloc(sizeof *folder);
        folder->id = id;
        if (!tsearch(folder, &watch->by_id, compare_ids))
            abort();
        LIST_INSERT_HEAD(&watch->folders, folder, link);
    }
    /* Mounted in two places, and its events can name only one. */
    watch->needs_walk |= folder->walk == watch->walk;
    folder->walk = watch->walk;
    free(folder->path);
    folder->path = mem_strdup(path);
    if (watch->added % FOLDERS_BETWEEN_READS == 0)
        folder_watch_read(watch, false);
}

static void watched_free(void *node)
{
    struct watched *folder = node;
    free(folder->path);
    free(folder);
}

bool folder_watch_end_walk(struct folder_watch *watch)
{
    for (struct watched *folder = LIST_FIRST(&watch->folders), *next; folder; folder = next) {
        next = LIST_NEXT(folder, link);
        if (folder->walk == watch->walk)
            continue;
        inotify_rm_watch(watch->fd, folder->id);
        tdelete(folder, &watch->by_id, compare_ids);
        LIST_REMOVE(folder, link);
        watched_free(folder);
    }
    folder_watch_read(watch, false);
    return !watch->useless;
}

struct folder_watch *folder_watch_new(void)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct folder_watch *watch = mem_alloc(sizeof *watch);
    watch->fd = fd;
    watch->needs_walk = true;
    TAILQ_INIT(&watch->suspects);
    return watch;
}

void folder_watch_free(struct folder_watch *watch)
{
    if (!watch)
        return;
    fd_close(&watch->fd);
    tdestroy(watch->by_id, watched_free);
    tdestroy(watch->by_path, free);
    free(watch);
}
