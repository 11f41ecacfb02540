#include "run/folder_index.h"

#include "base/mem.h"
#include "run/folder_watch.h"

#include <pthread.h>

struct reader {
    struct change_log *log;
    bool began_cut; /* the tree lacked names then, so a name that seems new may not be */
};

struct folder_index {
    pthread_mutex_t lock;
    struct folder_tree *tree;
    struct folder_watch *watch; /* or NULL */
    bool large;
    bool walking;
    int top; /* during a refresh */
    struct reader *readers;
    size_t reader_count;
};

static void tell_watch(struct folder_index *index, const char *path,
                       const struct file_stamp *before, const struct file_stamp *now)
{
    if (!index->walking && (before->has_other_names || now->has_other_names))
        folder_watch_demand_walk(index->watch);
    if (index->walking && index->reader_count && now->kind == STAMP_FILE &&
        folder_watch_count_suspects(index->watch) < FOLDER_INDEX_BRIEF / 2)
        folder_watch_suspect(index->watch, path);
}

static void on_differs(void *context, const char *path, const struct file_stamp *before,
                       const struct file_stamp *now)
{
    struct folder_index *index = context;
    /* It may have changed long ago, under a name that the watch does not cover. */
    bool untold =
        index->watch && index->walking && before->kind == now->kind && before->inode == now->inode;
    for (size_t i = 0; i < index->reader_count; i++) {
        const struct reader *reader = &index->readers[i];
        bool doubtful = untold || before->kind == STAMP_UNKNOWN ||
                        (before->kind == STAMP_ABSENT && reader->began_cut);
        change_log_note(reader->log, path, before, now, doubtful);
    }
    if (index->watch)
        tell_watch(index, path, before, now);
}

static void on_enters(void *context, const char *path, int fd)
{
    struct folder_index *index = context;
    if (index->watch)
        folder_watch_add(index->watch, path, fd);
}

struct folder_index *folder_index_new(enum folder_index_kind kind)
{
    struct folder_index *index = mem_alloc(sizeof *index);
    pthread_mutex_init(&index->lock, NULL);
    index->tree = folder_tree_new((struct folder_tree_hooks){on_differs, on_enters, index},
                                  kind == FOLDER_INDEX_EMPTY);
    index->large = kind == FOLDER_INDEX_WATCHED;
    index->watch = kind == FOLDER_INDEX_WATCHED ? folder_watch_new() : NULL;
    return index;
}

struct folder_index *folder_index_of_overlay(const struct origin *origin)
{
    struct folder_index *index = folder_index_new(FOLDER_INDEX_WALKED);
    folder_tree_start_from(index->tree, origin);
    index->large = true;
    return index;
}

void folder_index_free(struct folder_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->reader_count; i++)
        change_log_release(index->readers[i].log);
    free(index->readers);
    folder_watch_free(index->watch);
    folder_tree_free(index->tree);
    pthread_mutex_destroy(&index->lock);
    free(index);
}

bool folder_index_lock(struct folder_index *index, bool brief)
{
    return (brief ? pthread_mutex_trylock : pthread_mutex_lock)(&index->lock) == 0;
}

void folder_index_unlock(struct folder_index *index)
{
    pthread_mutex_unlock(&index->lock);
}

static bool look(void *context, const char *path)
{
    struct folder_index *index = context;
    return folder_tree_look(index->tree, index->top, path);
}

/* Returns whether the tree is up to date. */
static bool catch_up(struct folder_index *index, bool brief)
{
    struct folder_watch *watch = index->watch;
    if (!folder_watch_read(watch, brief) ||
        (brief && folder_watch_count_suspects(watch) > FOLDER_INDEX_BRIEF))
        return false;
    folder_watch_check_suspects(watch, look, index);
    return !folder_watch_needs_walk(watch);
}

static void walk(struct folder_index *index, size_t max_names)
{
    if (index->watch)
        folder_watch_begin_walk(index->watch);
    index->walking = true;
    folder_tree_walk(index->tree, index->top, max_names);
    index->walking = false;
    if (index->watch && !folder_watch_end_walk(index->watch))
        folder_watch_free(mem_take(&index->watch));
    struct folder_survey survey = folder_tree_survey(index->tree);
    index->large |= survey.cut || survey.names > FOLDER_INDEX_BRIEF;
}

static void drop_reader(struct folder_index *index, size_t at)
{
    change_log_release(index->readers[at].log);
    index->readers[at] = index->readers[--index->reader_count];
}

bool folder_index_refresh(struct folder_index *index, int top, size_t max_names, bool brief)
{
    for (size_t i = index->reader_count; i-- > 0;)
        if (change_log_is_abandoned(index->readers[i].log))
            drop_reader(index, i);
    index->top = top;
    if (index->watch && catch_up(index, brief))
        return true;
    if (brief && index->large)
        return false;
    walk(index, brief ? FOLDER_INDEX_BRIEF : max_names);
    return !brief || !index->large;
}

void folder_index_doubt_links(struct folder_index *index)
{
    if (index->watch && folder_tree_survey(index->tree).linked)
        folder_watch_demand_walk(index->watch);
}

const struct folder_tree *folder_index_tree(const struct folder_index *index)
{
    return index->tree;
}

void folder_index_attach(struct folder_index *index, struct change_log *log)
{
    index->readers = mem_resize(index->readers, index->reader_count + 1, sizeof *index->readers);
    index->readers[index->reader_count++] =
        (struct reader){change_log_hold(log), folder_tree_survey(index->tree).cut};
}

void folder_index_detach(struct folder_index *index, const struct change_log *log)
{
    for (size_t i = index->reader_count; i-- > 0;)
        if (index->readers[i].log == log)
            drop_reader(index, i);
}
