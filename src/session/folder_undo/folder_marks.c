#include "session/folder_undo/folder_marks.h"

#include "base/path.h"
#include "session/folder_undo/restore.h"

#include <limits.h>
#include <string.h>
#include <sys/queue.h>

#define WRITING_MAX 1024

struct mark {
    LIST_ENTRY(mark) link;
    char *name;
    struct picture top;
};

LIST_HEAD(mark_list, mark);

struct folder_marks {
    struct workers *workers;
    struct workspace workspace;
    struct timespec began;
    struct copies *copies;
    struct mark_list kept;
    struct mark_list dropped;

    /* What is under way; a worker's until it is answered. */
    struct folder_reply reply;
    struct mark *target;
    struct mark_list to_free;
    struct strlist writing;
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
        picture_free(&mark->top, copies);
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

static struct picture_walk walk_of(const struct folder_marks *marks)
{
    return (struct picture_walk){&marks->workspace, marks->copies, marks->began, &marks->writing,
                                 buf_with_max(64 * KIB)};
}

static void explain(struct folder_marks *marks, const char *what, const char *path)
{
    int rc = marks->rc;
    if (rc == -EDQUOT)
        err_refuse(&marks->err, ERR_TOO_LARGE, "limits.disk leaves no room to %s", what);
    else if (rc == -ENOSPC)
        err_set(&marks->err, rc, "the host's disk has no room to %s", what);
    else if (rc == -E2BIG || rc == -ENAMETOOLONG)
        err_refuse(&marks->err, ERR_TOO_LARGE, "can't %s: the work directory %s", what,
                   rc == -E2BIG ? "has over a million names" : "has folders nested too deeply");
    else if (rc < 0)
        err_set(&marks->err, rc, "can't %s: %.200s: %s", what, path, strerror(-rc));
}

static void save(void *context)
{
    struct folder_marks *marks = context;
    struct picture_walk walk = walk_of(marks);
    /* The marks that are going may have copies to share, or hold the room that is needed. */
    marks->rc = picture_take(&walk, &marks->target->top);
    bool may_help = marks->rc == -EDQUOT && !LIST_EMPTY(&marks->to_free);
    free_all(&marks->to_free, marks->copies);
    explain(marks, "copy the files for a checkpoint", buf_text(&walk.path));
    buf_free(&walk.path);
    if (may_help) {
        struct picture partial = marks->target->top;
        save(marks);
        picture_free(&partial, marks->copies);
    }
}

static void restore(void *context)
{
    struct folder_marks *marks = context;
    struct picture_walk walk = walk_of(marks);
    free_all(&marks->to_free, marks->copies);
    marks->rc =
        marks->target ? restore_picture(&walk, &marks->target->top, &marks->notes) : -ENOENT;
    marks->rc = marks->rc == -EDQUOT ? -ENOSPC : marks->rc;
    explain(marks, "restore the files", buf_text(&walk.path));
    buf_free(&walk.path);
}

static void answer(void *context)
{
    struct folder_marks *marks = context;
    struct restore_notes notes = marks->notes;
    struct err err = marks->err;
    marks->notes = (struct restore_notes){0};
    strlist_free(&marks->writing);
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
    while (frame_next(&facts, &key, &value))
        if (bytes_equal(key, "writing") && marks->writing.count < WRITING_MAX)
            strlist_push(&marks->writing, mem_copy(value.data, value.len));
    folder_marks_drop(marks, name);
    move_all(&marks->dropped, &marks->to_free);
    marks->reply = reply;
    marks->target = mem_alloc(sizeof *marks->target);
    marks->target->name = mem_strdup(name);
    workers_add(marks->workers, (struct chore){save, after_saving, marks});
}

void folder_marks_restore(struct folder_marks *marks, const char *name, struct folder_reply reply)
{
    move_all(&marks->dropped, &marks->to_free);
    marks->reply = reply;
    marks->target = find(marks, name);
    workers_add(marks->workers, (struct chore){restore, answer, marks});
}

void folder_marks_drop(struct folder_marks *marks, const char *name)
{
    struct mark *mark = marks ? find(marks, name) : NULL;
    if (!mark)
        return;
    LIST_REMOVE(mark, link);
    LIST_INSERT_HEAD(&marks->dropped, mark, link);
}

struct folder_marks *folder_marks_new(struct workers *workers, const struct workspace *workspace)
{
    if (!workspace->origin.folder)
        return NULL;
    AUTO_FREE char *set = path_parent(workspace->origin.tree);
    struct folder_marks *marks = mem_alloc(sizeof *marks);
    *marks = (struct folder_marks){workers, *workspace, workspace_now(),
                                   copies_new(set, workspace->settings->limits.disk_bytes)};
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
    if (marks)
        workers_add(marks->workers, (struct chore){destroy, NULL, marks});
}
