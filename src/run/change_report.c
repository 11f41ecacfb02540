#include "run/change_report.h"

#include "base/fd.h"
#include "base/text.h"
#include "run/lent_script.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define LISTED_MAX 10000
#define PATHS_NAMED 3
#define PATH_SHOWN 60
#define BRIEF_CONTENT_BYTES (256 * KIB)

struct report {
    const struct report_order *order;
    struct change_list *list;
    uint64_t room; /* for content */
    size_t more_files, more_links, more_deleted;
    struct omission too_large, unreadable;
};

static void omit(struct omission *omission, const char *path)
{
    if (omission->count++ < PATHS_NAMED)
        strlist_add(&omission->first, path[0] ? path : ".");
}

void blind_spots_add(struct blind_spots *blind, struct folder_survey survey, int64_t began)
{
    AUTO_STRLIST still = {0};
    for (const struct folder_gap *gap = survey.gaps; gap < survey.gaps + survey.gap_count; gap++) {
        strlist_add(&still, gap->path);
        if (gap->code == ENAMETOOLONG)
            omit(&blind->too_deep, gap->path);
        else if (gap->shut_at >= began)
            omit(&blind->unread, gap->path);
    }
    for (size_t i = 0; i < blind->unread_at_start.count; i++)
        if (!strlist_has(&still, blind->unread_at_start.items[i]))
            omit(&blind->unread, blind->unread_at_start.items[i]);
    blind->other_folders = survey.more_gaps;
    blind->names_at_end = survey.cut ? survey.names : 0;
}

void blind_spots_free(struct blind_spots *blind)
{
    strlist_free(&blind->unread_at_start);
    strlist_free(&blind->unread.first);
    strlist_free(&blind->too_deep.first);
}

/* A given file's last change is our own rename, which its stamp was taken before. */
static bool was_written(const struct change *change)
{
    const struct file_stamp *before = &change->before, *now = &change->now;
    return before->kind != now->kind || before->inode != now->inode || before->size != now->size ||
           before->modified != now->modified || (!change->given && before->changed != now->changed);
}

/* What stands there now may be a file in place of a folder, or the other way round. */
static bool was_removed(const struct change *change)
{
    enum stamp_kind before = change->before.kind, now = change->now.kind;
    if (before == STAMP_UNKNOWN || before == STAMP_ABSENT || now == STAMP_UNKNOWN || now == before)
        return false;
    return before == STAMP_FOLDER || (now != STAMP_FILE && now != STAMP_LINK);
}

static void add_size(void *context, struct change *change)
{
    uint64_t *total = context;
    if (change->now.kind == STAMP_FILE && was_written(change) && *total <= BRIEF_CONTENT_BYTES)
        *total += change->now.size;
}

bool change_report_is_brief(struct change_log *log, const struct report_order *order)
{
    uint64_t total = 0;
    if (order->content_bytes)
        change_log_each(log, add_size, &total);
    return total <= BRIEF_CONTENT_BYTES;
}

/* It is read only as far as it went when it was listed, however a process goes on writing. */
static int read_start(int fd, size_t len, struct buf *into)
{
    while (into->len < len) {
        ssize_t got = read(fd, buf_reserve(into, len - into->len), len - into->len);
        if (got <= 0)
            return got < 0 ? -errno : 0;
        buf_commit(into, (size_t)got);
    }
    return 0;
}

static void add_content(struct report *report, const struct change *change, json_t *file)
{
    if (change->now.size > report->room) {
        omit(&report->too_large, change->path);
        return;
    }
    AUTO_BUF content = buf_with_max(change->now.size);
    AUTO_FD fd = workspace_open(report->order->workspace, change->path, O_RDONLY);
    if (fd < 0 || read_start(fd, change->now.size, &content) < 0) {
        omit(&report->unreadable, change->path);
        return;
    }
    report->room -= content.len;
    json_object_set_new(file, "size", json_integer((json_int_t)content.len));
    json_object_set_new(file, "content_base64", codec_json_base64(buf_bytes(&content)));
}

static json_t *describe_file(struct report *report, const struct change *change)
{
    json_t *file = json_pack("{so sI}", "path", codec_json_path(bytes_of(change->path)), "size",
                             (json_int_t)change->now.size);
    if (report->order->content_bytes)
        add_content(report, change, file);
    return file;
}

static json_t *describe_link(const struct report *report, const char *path)
{
    char target[PATH_MAX];
    AUTO_FD link = fd_open_beneath(report->order->workspace->fd, path, O_PATH | O_NOFOLLOW, 0);
    ssize_t len = link < 0 ? -1 : readlinkat(link, "", target, sizeof target);
    return json_pack("{so ss so}", "path", codec_json_path(bytes_of(path)), "type", "link",
                     "target",
                     len < 0 ? json_null() : codec_json_path((struct bytes){target, (size_t)len}));
}

static bool has_room(const json_t *array, size_t *more)
{
    *more += json_array_size(array) == LISTED_MAX;
    return !*more;
}

static void add_change(void *context, struct change *change)
{
    struct report *report = context;
    struct change_list *list = report->list;
    if (lent_script_is_at(report->order->workspace, change->path) ||
        workspace_hides(report->order->workspace, change->path))
        return;
    enum stamp_kind written = was_written(change) ? change->now.kind : STAMP_UNKNOWN;
    if (written == STAMP_FILE && has_room(list->files, &report->more_files))
        json_array_append_new(list->files, describe_file(report, change));
    if (written == STAMP_LINK && has_room(list->links, &report->more_links))
        json_array_append_new(list->links, describe_link(report, change->path));
    if (was_removed(change) && has_room(list->deleted, &report->more_deleted))
        json_array_append_new(list->deleted, codec_json_path(bytes_of(change->path)));
}

static void add_path(struct buf *text, const char *path)
{
    size_t len = strlen(path);
    size_t shown = len > PATH_SHOWN ? PATH_SHOWN - text_partial_tail(path, PATH_SHOWN) : len;
    text_add_escaped(text, path, shown);
    buf_add_text(text, shown < len ? "..." : "");
}

/* "TEXT: a, b, c and 5 more". */
static void warn_of(struct change_list *list, const struct omission *omission, const char *text)
{
    if (!omission->count)
        return;
    AUTO_BUF line = buf_with_max(4 * KIB);
    buf_add_text(&line, text);
    for (size_t i = 0; i < omission->first.count; i++) {
        buf_add_text(&line, i ? ", " : ": ");
        add_path(&line, omission->first.items[i]);
    }
    if (omission->count > omission->first.count)
        buf_printf(&line, " and %zu more", omission->count - omission->first.count);
    strlist_add(&list->warnings, buf_text(&line));
}

static void warn_of_excess(struct change_list *list, const char *field, size_t more)
{
    if (more)
        strlist_push(&list->warnings,
                     mem_printf("`%s` has the first %d paths, and leaves out %zu more", field,
                                LISTED_MAX, more));
}

static void warn_of_blind_spots(struct change_list *list, const struct blind_spots *blind)
{
    if (blind->names_at_end)
        strlist_push(&list->warnings,
                     mem_printf("changes are sure to be listed only among %zu names in the "
                                "workspace, which has too many",
                                blind->names_at_end));
    else if (blind->names_at_start)
        strlist_push(&list->warnings,
                     mem_printf("what was deleted or moved is listed only among the first %zu "
                                "names in the workspace, which has too many",
                                blind->names_at_start));
    warn_of(list, &blind->unread, "changes are not listed in folders that could not be read");
    warn_of(
        list, &blind->too_deep,
        "changes are not listed where they lie too deep, with a path of over 4095 bytes, under");
    if (blind->other_folders)
        strlist_push(&list->warnings,
                     mem_printf("changes are not listed in %zu more folders, which could not be "
                                "read or lie too deep",
                                blind->other_folders));
}

static void warn(const struct report *report, const struct change_log *log)
{
    struct change_list *list = report->list;
    char size[TEXT_AMOUNT_SIZE];
    if (change_log_overflowed(log))
        strlist_push(&list->warnings,
                     mem_printf("too many paths changed: only the first %zu that were found are "
                                "listed or counted",
                                change_log_count(log)));
    warn_of_excess(list, "files", report->more_files);
    warn_of_excess(list, "links", report->more_links);
    warn_of_excess(list, "deleted", report->more_deleted);
    AUTO_FREE char *too_large =
        mem_printf("`files` has no content for those too large to return, past %s in all",
                   text_size(size, report->order->content_bytes));
    warn_of(list, &report->too_large, too_large);
    warn_of(list, &report->unreadable, "`files` has no content for those that could not be read");
}

void change_report_make(struct change_log *log, const struct blind_spots *blind,
                        const struct report_order *order, struct change_list *list)
{
    *list = change_list_new();
    struct report report = {order, list, order->content_bytes};
    change_log_each(log, add_change, &report);
    warn_of_blind_spots(list, blind);
    warn(&report, log);
    strlist_free(&report.too_large.first);
    strlist_free(&report.unreadable.first);
}

struct change_list change_list_new(void)
{
    return (struct change_list){json_array(), json_array(), json_array()};
}

void change_list_free(struct change_list *list)
{
    json_decref(mem_take(&list->files));
    json_decref(mem_take(&list->links));
    json_decref(mem_take(&list->deleted));
    strlist_free(&list->warnings);
}
