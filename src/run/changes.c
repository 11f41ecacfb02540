#include "run/changes.h"

#include <errno.h>

/* Where no index is kept, so that a run's start is bounded whatever the size of the folder. */
#define FIRST_LOOK_NAMES 20000
#define OVERLAY_WALK_NAMES 2000

struct given {
    char *path;
    struct file_stamp stamp;
};

struct changes {
    struct workspace workspace;
    struct changes_order order;
    int64_t began;
    struct folder_index *index; /* NULL once the log is complete */
    bool cached;
    struct change_log *log;
    struct buf given; /* not yet in the log, which takes the index's lock */
    struct blind_spots blind;
};

static void drop_index(struct changes *changes)
{
    struct folder_index *index = mem_take(&changes->index);
    if (index && changes->cached)
        index_cache_release(changes->order.cache, index);
    else
        folder_index_free(index);
}

static void start_log(struct changes *changes)
{
    struct timespec now = workspace_now();
    changes->began = now.tv_sec * 1000000000 + now.tv_nsec;
    changes->log = change_log_new(changes->began);
    folder_index_attach(changes->index, changes->log);
}

static void note_first_look(struct changes *changes)
{
    struct folder_survey survey = folder_tree_survey(folder_index_tree(changes->index));
    changes->blind.names_at_start = survey.cut ? survey.names : 0;
    for (size_t i = 0; i < survey.gap_count; i++)
        if (survey.gaps[i].code != ENAMETOOLONG)
            strlist_add(&changes->blind.unread_at_start, survey.gaps[i].path);
}

/* Takes over `index`, which may be NULL. */
static bool begin_with(struct changes *changes, struct folder_index *index, bool cached, bool brief)
{
    changes->index = index;
    changes->cached = cached;
    bool ready = index && folder_index_lock(index, brief);
    if (ready) {
        size_t max_names = changes->order.cache ? SIZE_MAX : FIRST_LOOK_NAMES;
        ready = changes->workspace.fresh ||
                folder_index_refresh(index, changes->workspace.fd, max_names, brief);
        if (ready) {
            note_first_look(changes);
            start_log(changes);
        }
        folder_index_unlock(index);
    }
    if (!ready)
        drop_index(changes);
    return ready;
}

/* Only what has changed is walked, until that is so much that to watch it all costs less. */
static bool begin_on_overlay(struct changes *changes)
{
    struct index_cache *cache = changes->order.cache;
    struct folder_index *index = folder_index_of_overlay(&changes->workspace.origin);
    if (!begin_with(changes, index, false, false))
        return false;
    bool is_much = cache && folder_tree_survey(folder_index_tree(index)).names > OVERLAY_WALK_NAMES;
    struct folder_index *next = is_much ? index_cache_add(cache, changes->workspace.fd) : NULL;
    if (next)
        index_cache_release(cache, next);
    return true;
}

/* A small folder is walked before and after, which costs less than to watch it. */
static bool begin(struct changes *changes, bool brief)
{
    struct index_cache *cache = changes->order.cache;
    int fd = changes->workspace.fd;
    if (changes->workspace.fresh)
        return begin_with(changes, folder_index_new(FOLDER_INDEX_EMPTY), false, brief);
    struct folder_index *kept = cache ? index_cache_find(cache, fd) : NULL;
    if (kept)
        return begin_with(changes, kept, true, brief);
    if (changes->workspace.origin.is_overlay)
        return !brief && begin_on_overlay(changes);
    if (cache) {
        if (begin_with(changes, folder_index_new(FOLDER_INDEX_WALKED), false, true))
            return true;
        if (brief)
            return false;
        if (begin_with(changes, index_cache_add(cache, fd), true, false))
            return true;
    }
    return begin_with(changes, folder_index_new(FOLDER_INDEX_WALKED), false, brief);
}

struct changes *changes_begin(const struct workspace *workspace, struct changes_order order,
                              bool brief)
{
    struct changes *changes = mem_alloc(sizeof *changes);
    *changes = (struct changes){*workspace, order, .given = buf_with_max(GIB)};
    if (!begin(changes, brief))
        changes_free(mem_take(&changes));
    return changes;
}

void changes_give(struct changes *changes, const char *path, struct file_stamp stamp)
{
    struct given given = {changes ? mem_strdup(path) : NULL, stamp};
    if (changes && buf_add(&changes->given, &given, sizeof given) < 0)
        free(given.path);
}

/* Into `log`, unless it is NULL. */
static void move_given(struct changes *changes, struct change_log *log)
{
    struct given *all = (void *)changes->given.data;
    for (size_t i = 0; i < changes->given.len / sizeof *all; i++) {
        if (log)
            change_log_give(log, all[i].path, &all[i].stamp);
        free(all[i].path);
    }
    buf_free(&changes->given);
}

/* The index can't tell of a file that came and went between two of its looks. */
static void look_up_given(void *tree, struct change *change)
{
    if (change->given)
        change->now = folder_tree_find(tree, change->path);
}

static bool is_long(const struct changes *changes)
{
    return change_log_count(changes->log) + changes->given.len / sizeof(struct given) >
           FOLDER_INDEX_BRIEF;
}

/* With the index locked. */
static bool complete_log(struct changes *changes, bool brief)
{
    struct folder_index *index = changes->index;
    if (brief && is_long(changes))
        return false;
    move_given(changes, changes->log);
    if (changes->order.writes_elsewhere)
        folder_index_doubt_links(index);
    if (!folder_index_refresh(index, changes->workspace.fd, SIZE_MAX, brief))
        return false;
    const struct folder_tree *tree = folder_index_tree(index);
    change_log_each(changes->log, look_up_given, (void *)tree);
    blind_spots_add(&changes->blind, folder_tree_survey(tree), changes->began);
    folder_index_detach(index, changes->log);
    return true;
}

bool changes_end(struct changes *changes, bool brief, struct change_list *list)
{
    if (changes->index) {
        if (!folder_index_lock(changes->index, brief))
            return false;
        bool complete = complete_log(changes, brief);
        folder_index_unlock(changes->index);
        if (!complete)
            return false;
        drop_index(changes);
    }
    struct report_order order = {&changes->workspace, changes->order.content_bytes};
    if (brief && (is_long(changes) || !change_report_is_brief(changes->log, &order)))
        return false;
    change_report_make(changes->log, &changes->blind, &order, list);
    change_log_release(mem_take(&changes->log));
    return true;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    drop_index(changes);
    change_log_release(changes->log);
    move_given(changes, NULL);
    blind_spots_free(&changes->blind);
    free(changes);
}
