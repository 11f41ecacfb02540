/* The loop only learns that the kernel has news. A worker reads it, as the run's user, since a new
 * folder has to be walked. */
#include "session/watch.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "io/loop.h"
#include "session/life.h"
#include "session/paths.h"

#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define READ_SIZE (32 * KIB)
#define NEWS_MAX (4 * MIB)
#define NEWS_PER_TURN 1024
#define EVENTS                                                                                     \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_ONLYDIR | IN_EXCL_UNLINK)

struct folder {
    int id;
    char *name; /* "" for the top, and otherwise with a final slash */
};

struct watch {
    const struct session_parts *parts;
    struct watch_hooks hooks;
    struct gate_watch gate_watch;
    struct event *readable;
    bool working, paused, stopped, started;
    size_t told; /* bytes of the news */

    /* The worker's, while it is working. */
    struct place *place;
    bool recursive;
    int fd;
    struct folder *folders;
    size_t folder_count;
    uint32_t draft_cookie; /* of the last upload that left its draft's name */
    struct buf news;       /* each a letter for the change, a name and a NUL */
    int rc;
    struct err err;
};

/* On a worker. */

static char *path_of(const struct watch *watch, const char *name)
{
    bool is_top = strcmp(watch->place->name, ".") == 0;
    return is_top ? mem_strdup(name) : mem_printf("%s/%s", watch->place->name, name);
}

static bool is_hidden(const struct watch *watch, const char *name)
{
    AUTO_FREE char *path = path_of(watch, name);
    return workspace_hides(&watch->place->workspace, path);
}

static void note(struct watch *watch, enum watch_change change, const char *name)
{
    if (!is_hidden(watch, name))
        buf_printf(&watch->news, "%c%s%c", 'a' + change, name, '\0');
}

static struct folder *find_folder(const struct watch *watch, int id)
{
    for (size_t i = 0; i < watch->folder_count; i++)
        if (watch->folders[i].id == id)
            return &watch->folders[i];
    return NULL;
}

static int add_folder(struct watch *watch, int fd, const char *name, struct err *err)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int id = inotify_add_watch(watch->fd, path, EVENTS);
    if (id < 0)
        return err_set(err, -errno, "can't watch a folder: %s",
                       errno == ENOSPC ? "the host has no watches left" : strerror(errno));
    struct folder *folder = find_folder(watch, id);
    if (!folder && watch->folder_count == WATCH_FOLDERS_MAX)
        return err_refuse(err, ERR_TOO_LARGE, "a watch may cover %d folders", WATCH_FOLDERS_MAX);
    if (!folder) {
        watch->folders = mem_resize(watch->folders, watch->folder_count + 1, sizeof *folder);
        *(folder = &watch->folders[watch->folder_count++]) = (struct folder){id};
    }
    free(folder->name);
    folder->name = mem_printf("%s%s", name, *name ? "/" : "");
    return 0;
}

/* Those whose names start so. */
static void drop_folders(struct watch *watch, const char *prefix)
{
    for (size_t i = watch->folder_count; i-- > 0;) {
        if (!text_starts(watch->folders[i].name, prefix))
            continue;
        inotify_rm_watch(watch->fd, watch->folders[i].id);
        free(watch->folders[i].name);
        watch->folders[i] = watch->folders[--watch->folder_count];
    }
}

/* A folder that is gone, or closed to the run, is passed over, unless it is the top. */
static int visit(struct watch *watch, struct tree_walk *walk, const struct tree_entry *entry,
                 const char *name, struct err *err)
{
    if (!S_ISDIR(entry->info.stx_mode) || is_hidden(watch, name))
        return *name ? 0 : place_explain(watch->place, -ENOTDIR, entry->path, err);
    int fd = tree_walk_enter(walk);
    if (fd < 0)
        return *name ? 0 : place_explain(watch->place, fd, entry->path, err);
    return add_folder(watch, fd, name, err);
}

/* What a new folder holds was made before we could be told, so it is announced. */
static int add_tree(struct watch *watch, const char *top, bool announces, struct err *err)
{
    AUTO_FREE char *path = *top ? path_of(watch, top) : mem_strdup(watch->place->name);
    struct place place = *watch->place;
    place.name = path;
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc = place_walk(&place, &walk, &entry, err);
    if (rc < 0)
        return *top ? 0 : rc;
    rc = visit(watch, walk, &entry, top, err);
    for (int next; rc == 0 && watch->recursive && (next = tree_walk_next(walk, &entry));) {
        if (next < 0 || entry.leaving)
            continue;
        AUTO_FREE char *name = mem_printf("%s%s%s", top, *top ? "/" : "", entry.below_top);
        if (announces)
            note(watch, WATCH_CREATE, name);
        rc = visit(watch, walk, &entry, name, err);
    }
    return rc;
}

static void note_event(struct watch *watch, const struct inotify_event *event, const char *name)
{
    static const uint32_t masks[] = {
        [WATCH_CREATE] = IN_CREATE | IN_MOVED_TO,
        [WATCH_WRITE] = IN_MODIFY,
        [WATCH_REMOVE] = IN_DELETE,
        [WATCH_RENAME] = IN_MOVED_FROM,
        [WATCH_CHMOD] = IN_ATTRIB,
    };
    for (size_t change = 0; change < COUNT_OF(masks); change++)
        if (event->mask & masks[change])
            note(watch, change, name);
    if ((event->mask & IN_MOVED_TO) && event->cookie == watch->draft_cookie)
        note(watch, WATCH_WRITE, name);
}

static int refuse_flood(struct err *err)
{
    return err_refuse(err, ERR_TOO_LARGE, "changes came faster than they were read");
}

static int take_event(struct watch *watch, const struct inotify_event *event, struct err *err)
{
    const struct folder *folder = find_folder(watch, event->wd);
    if (event->mask & IN_Q_OVERFLOW)
        return refuse_flood(err);
    if (folder && !*folder->name && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF)))
        return err_refuse(err, ERR_NOT_FOUND, "the watched folder was removed or renamed");
    if (!folder || !event->len)
        return 0;
    if (text_starts(event->name, WHOLE_FILE_PREFIX)) {
        watch->draft_cookie = event->cookie;
        return 0;
    }
    AUTO_FREE char *name = mem_printf("%s%s", folder->name, event->name);
    note_event(watch, event, name);
    if (!watch->recursive || !(event->mask & IN_ISDIR))
        return 0;
    AUTO_FREE char *prefix = mem_printf("%s/", name);
    if (event->mask & (IN_MOVED_FROM | IN_DELETE))
        drop_folders(watch, prefix);
    return event->mask & (IN_CREATE | IN_MOVED_TO)
               ? add_tree(watch, name, event->mask & IN_CREATE, err)
               : 0;
}

static int read_news(struct watch *watch, struct err *err)
{
    _Alignas(struct inotify_event) char queue[READ_SIZE];
    ssize_t len = read(watch->fd, queue, sizeof queue);
    int rc = len < 0 && errno != EAGAIN ? err_sys(err, "read a watch") : 0;
    for (ssize_t at = 0; rc == 0 && at < len;) {
        const struct inotify_event *event = (const struct inotify_event *)(queue + at);
        at += (ssize_t)(sizeof *event + event->len);
        rc = take_event(watch, event, err);
    }
    return rc == 0 && watch->news.overflowed ? refuse_flood(err) : rc;
}

static void work(void *context)
{
    struct watch *watch = context;
    int rc = place_act_as_run(watch->place, true);
    watch->rc = rc < 0           ? err_set(&watch->err, rc, "can't act as the run's user")
                : watch->started ? read_news(watch, &watch->err)
                                 : add_tree(watch, "", false, &watch->err);
    place_act_as_run(watch->place, false);
}

/* The kernel takes some milliseconds over closing it. */
static void dispose(void *context)
{
    struct watch *watch = context;
    close(watch->fd);
    for (size_t i = 0; i < watch->folder_count; i++)
        free(watch->folders[i].name);
    free(watch->folders);
    buf_free(&watch->news);
    free(watch);
}

/* On the loop. */

static void end(struct watch *watch)
{
    const struct session_parts *parts = watch->parts;
    const struct err *refusal = gate_refusal(parts->gate);
    loop_drop(&watch->readable);
    gate_unwatch(&watch->gate_watch);
    place_drop(&watch->place);
    watch->hooks.ended(watch->hooks.context, watch->stopped ? NULL
                                             : refusal      ? refusal
                                                            : &watch->err);
    workers_add(parts->workers, (struct chore){dispose, NULL, watch});
    gate_leave(parts->gate, GATE_BACKGROUND);
}

static bool is_cut_off(const struct watch *watch)
{
    return watch->stopped || gate_refusal(watch->parts->gate);
}

/* What came before an error is told first. */
static bool is_over(const struct watch *watch)
{
    return is_cut_off(watch) || (watch->rc < 0 && !watch->news.len);
}

static void go_on(struct watch *watch)
{
    if (watch->working)
        return;
    if (is_over(watch) || (watch->news.len && !watch->paused))
        loop_wake(watch->readable);
    else if (!watch->paused)
        event_add(watch->readable, NULL);
}

/* One event can stand for a whole tree, so the news is told in portions. */
static void tell(void *context)
{
    struct watch *watch = context;
    if (!watch->started && !is_over(watch))
        watch->hooks.started(watch->hooks.context);
    watch->started = true;
    for (int i = 0; i < NEWS_PER_TURN && watch->told < watch->news.len; i++) {
        if (watch->stopped || watch->paused)
            break;
        const char *item = watch->news.data + watch->told;
        watch->told += strlen(item) + 1;
        watch->hooks.changed(watch->hooks.context, item[0] - 'a', item + 1);
    }
    if (watch->told == watch->news.len) {
        buf_free(&watch->news);
        watch->told = 0;
    }
    watch->working = false;
    go_on(watch);
}

static void on_readable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct watch *watch = context;
    if (is_over(watch)) {
        end(watch);
        return;
    }
    event_del(watch->readable);
    watch->working = true;
    if (watch->news.len)
        tell(watch);
    else
        workers_add(watch->parts->workers, (struct chore){work, tell, watch});
}

static void on_closed(void *watch)
{
    go_on(watch);
}

int watch_start(struct session *session, const char *path, bool recursive, struct watch_hooks hooks,
                struct watch **out, struct err *err)
{
    const struct session_parts *parts = session_parts(session);
    AUTO_PLACE place = NULL;
    int rc = place_find(parts, path, &place, err);
    if (rc < 0)
        return rc;
    AUTO_FD fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return err_sys(err, "can't make a watch");
    if ((rc = gate_enter(parts->gate, GATE_BACKGROUND, err)) < 0)
        return rc;
    struct watch *watch = *out = mem_alloc(sizeof *watch);
    *watch = (struct watch){parts,
                            hooks,
                            {on_closed, watch},
                            loop_event(parts->events, fd, EV_READ, on_readable, watch),
                            .place = mem_take(&place),
                            .recursive = recursive,
                            .news = buf_with_max(NEWS_MAX)};
    watch->fd = fd_take(&fd);
    gate_watch(parts->gate, &watch->gate_watch);
    loop_wake(watch->readable);
    return 0;
}

void watch_stop(struct watch *watch)
{
    watch->stopped = true;
    go_on(watch);
}

void watch_pause(struct watch *watch, bool paused)
{
    watch->paused = paused;
    go_on(watch);
}
