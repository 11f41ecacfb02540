#include "session/folder_undo/folder_marks.h"

#include "base/path.h"
#include "session/folder_undo/restore.h"
#include "snapshot/roots.h"

#include <limits.h>
#include <string.h>
#include <sys/queue.h>

#define OPEN_FILES_MAX 1024
/* So that a full disk can have a mark, and another after all of it has changed. */
#define DISKS_OF_ROOM 2

static const enum root_id covered[] = {ROOT_WORKSPACE, ROOT_TEMP};
#define COVERED COUNT_OF(covered)

struct mark {
    LIST_ENTRY(mark) link;
    char *name;
    struct picture tops[COVERED];
};

LIST_HEAD(mark_list, mark);

struct folder_marks {
    struct workers *workers;
    const struct pool_setup *setup;
    struct box *box;
    struct timespec began;
    struct copies *copies; /* NULL until the first mark */
    struct mark_list kept;
    struct mark_list dropped;

    /* What is under way; a worker's until it is answered. */
    struct folder_reply reply;
    struct roots roots;
    struct mark *target;
    struct mark_list to_free;
    struct strlist writing, reading;
    struct restore_notes notes;
    int rc;
    struct err err;
};

static void move_all(struct mark_list *from, struct mark_list *to)
{
    for (struct mark *mark; (mark = LIST_FIRST(from));) {
        LIST_REMOVE(mark, link);
        LIST_INSERT_HEAD(to, mark, link);
    }
}

static void free_all(struct mark_list *list, struct copies *copies)
{
    for (struct mark *mark = LIST_FIRST(list), *next; mark; mark = next) {
        next = LIST_NEXT(mark, link);
        for (size_t i = 0; i < COVERED; i++)
            picture_free(&mark->tops[i], copies);
        free(mark->name);
        free(mark);
    }
    LIST_INIT(list);
}

static struct mark *find(const struct folder_marks *marks, const char *name)
{
    struct mark *mark = LIST_FIRST(&marks->kept);
    while (mark && strcmp(mark->name, name) != 0)
        mark = LIST_NEXT(mark, link);
    return mark;
}

static void explain(struct folder_marks *marks, const struct picture_walk *walk, const char *what)
{
    int rc = marks->rc;
    if (rc == -EDQUOT)
        err_refuse(&marks->err, ERR_TOO_LARGE, "limits.disk leaves no room to %s", what);
    else if (rc == -ENOSPC)
        err_set(&marks->err, rc, "the host's disk has no room to %s", what);
    else if (rc == -E2BIG || rc == -ENAMETOOLONG)
        err_refuse(&marks->err, ERR_TOO_LARGE, "can't %s: %s has %s", what, walk->workspace->path,
                   rc == -E2BIG ? "too many files" : "folders nested too deeply");
    else if (rc < 0)
        err_set(&marks->err, rc, "can't %s: %.200s: %s", what, buf_text(&walk->path),
                strerror(-rc));
}

typedef int walk_work(struct picture_walk *walk, struct picture *top, struct restore_notes *notes);

/* Until one fails. A folder that is the host's is passed over. */
static void walk_each(struct folder_marks *marks, walk_work *work, const char *what)
{
    for (size_t i = 0; marks->rc == 0 && i < COVERED; i++) {
        struct picture_walk walk = {&marks->roots.each[covered[i]],
                                    marks->copies,
                                    marks->began,
                                    &marks->writing,
                                    &marks->reading,
                                    buf_with_max(64 * KIB)};
        if (walk.workspace->fd >= 0)
            marks->rc = work(&walk, &marks->target->tops[i], &marks->notes);
        /* A disk of the session's own is as large as its limit, and a host's quota is not. */
        if (work == restore_fill && (marks->rc == -ENOSPC || marks->rc == -EDQUOT))
            marks->rc = walk.workspace->own_disk ? -EDQUOT : -ENOSPC;
        explain(marks, &walk, what);
        buf_free(&walk.path);
    }
}

static int take(struct picture_walk *walk, struct picture *top, struct restore_notes *notes)
{
    (void)notes;
    return picture_take(walk, top);
}

static struct copies *make_copies(const struct folder_marks *marks)
{
    const char *tree = marks->roots.each[ROOT_WORKSPACE].origin.tree;
    uint64_t disk = marks->setup->policy->limits.disk_bytes;
    AUTO_FREE char *folder =
        tree ? path_parent(tree) : temp_dirs_choose_for_bulk(marks->setup->layout.exposed);
    return copies_new(folder, disk > UNLIMITED / DISKS_OF_ROOM ? UNLIMITED : disk * DISKS_OF_ROOM);
}

static void save(void *context)
{
    struct folder_marks *marks = context;
    if (!marks->copies)
        marks->copies = make_copies(marks);
    /* The marks that are going may have copies to share, or hold the room that is needed. */
    walk_each(marks, take, "copy the files for a checkpoint");
    bool may_help = marks->rc == -EDQUOT && !LIST_EMPTY(&marks->to_free);
    free_all(&marks->to_free, marks->copies);
    if (!may_help)
        return;
    struct mark partial = *marks->target;
    memset(marks->target->tops, 0, sizeof partial.tops);
    marks->rc = 0;
    save(marks);
    for (size_t i = 0; i < COVERED; i++)
        picture_free(&partial.tops[i], marks->copies);
}

static void restore(void *context)
{
    struct folder_marks *marks = context;
    free_all(&marks->to_free, marks->copies);
    if (!marks->target)
        marks->rc = err_set(&marks->err, -ENOENT, "can't restore the files: there is no copy");
    walk_each(marks, restore_clear, "restore the files");
    walk_each(marks, restore_fill, "restore the files");
}

static void answer(void *context)
{
    struct folder_marks *marks = context;
    struct restore_notes notes = marks->notes;
    struct err err = marks->err;
    marks->notes = (struct restore_notes){0};
    strlist_free(&marks->writing);
    strlist_free(&marks->reading);
    roots_close(&marks->roots);
    if (notes.written_bytes)
        box_charge(marks->box, notes.written_bytes);
    AUTO_FREE char *warning =
        notes.unrestored
            ? mem_printf("the host no longer has %.200s%s as at the checkpoint, so that "
                         "is not undone",
                         notes.first, notes.unrestored > 1 ? " and other files" : "")
            : NULL;
    struct folder_outcome outcome = {marks->rc < 0 ? &err : NULL, marks->rc == -EDQUOT, warning,
                                     &notes.moved};
    marks->reply.done(marks->reply.context, &outcome);
    strlist_free(&notes.moved);
    free(notes.first);
}

static void after_saving(void *context)
{
    struct folder_marks *marks = context;
    LIST_INSERT_HEAD(marks->rc < 0 ? &marks->dropped : &marks->kept, marks->target, link);
    answer(marks);
}

void folder_marks_save(struct folder_marks *marks, const char *name, struct bytes facts,
                       struct folder_reply reply)
{
    struct bytes key, value;
    while (frame_next(&facts, &key, &value)) {
        struct strlist *inodes = bytes_equal(key, "writing")   ? &marks->writing
                                 : bytes_equal(key, "reading") ? &marks->reading
                                                               : NULL;
        if (inodes && inodes->count < OPEN_FILES_MAX)
            strlist_push(inodes, mem_copy(value.data, value.len));
    }
    folder_marks_drop(marks, name);
    move_all(&marks->dropped, &marks->to_free);
    marks->reply = reply;
    marks->target = mem_alloc(sizeof *marks->target);
    marks->target->name = mem_strdup(name);
    marks->rc = roots_open(marks->setup, marks->box, &marks->roots, &marks->err);
    workers_add(marks->workers, (struct chore){save, after_saving, marks});
}

void folder_marks_restore(struct folder_marks *marks, const char *name, struct folder_reply reply)
{
    move_all(&marks->dropped, &marks->to_free);
    marks->reply = reply;
    marks->target = find(marks, name);
    marks->rc = roots_open(marks->setup, marks->box, &marks->roots, &marks->err);
    workers_add(marks->workers, (struct chore){restore, answer, marks});
}

void folder_marks_drop(struct folder_marks *marks, const char *name)
{
    struct mark *mark = find(marks, name);
    if (!mark)
        return;
    LIST_REMOVE(mark, link);
    LIST_INSERT_HEAD(&marks->dropped, mark, link);
}

struct folder_marks *folder_marks_new(struct workers *workers, const struct pool_setup *setup,
                                      struct box *box)
{
    struct folder_marks *marks = mem_alloc(sizeof *marks);
    *marks = (struct folder_marks){workers, setup, box, workspace_now()};
    return marks;
}

static void destroy(void *context)
{
    AUTO_FREE struct folder_marks *marks = context;
    free_all(&marks->kept, marks->copies);
    free_all(&marks->dropped, marks->copies);
    copies_free(marks->copies);
}

void folder_marks_free(struct folder_marks *marks)
{
    if (marks && marks->copies)
        workers_add(marks->workers, (struct chore){destroy, NULL, marks});
    else
        free(marks);
}
