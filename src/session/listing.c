#include "session/listing.h"

#include "session/file_task.h"
#include "session/survey.h"

struct listing {
    json_t *entries; /* NULL to count only */
    size_t count;
    uint64_t bytes;
    bool is_of_a_file;
};

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "link" : "other";
}

json_t *listing_describe(const struct tree_entry *entry)
{
    mode_t mode = entry->info.stx_mode;
    return json_pack("{so sI ss}", "path", codec_json_path(bytes_of(entry->path)), "size",
                     (json_int_t)(S_ISREG(mode) ? entry->info.stx_size : 0), "type",
                     type_name(mode));
}

static bool add_entry(void *context, const struct tree_entry *entry)
{
    struct listing *listing = context;
    if (listing->count++ == SESSION_LISTING_MAX)
        return false;
    listing->is_of_a_file = !entry->depth;
    listing->bytes += entry->info.stx_blocks * 512;
    if (listing->entries)
        json_array_append_new(listing->entries, listing_describe(entry));
    return true;
}

uint64_t listing_count_bytes(const struct place *place)
{
    struct place top = *place;
    top.name = ".";
    struct listing listing = {0};
    survey_take(&(struct survey){add_entry, &listing}, &top, NULL);
    return listing.bytes;
}

static json_t *name_left_out(const struct strlist *names)
{
    json_t *paths = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(paths, codec_json_path(bytes_of(names->items[i])));
    return paths;
}

static int list(const struct place *place, const struct place *other, const void *details,
                json_t **answer, struct err *err)
{
    (void)other;
    struct listing listing = {json_array()};
    const struct survey *kind = details;
    struct survey survey = {add_entry, &listing, kind->own_files_only, kind->is_shallow};
    int rc = survey_take(&survey, place, err);
    *answer = json_pack("{so sb so*}", "files", listing.entries, "truncated", survey.truncated,
                        "left_out", kind->own_files_only ? name_left_out(&survey.left_out) : NULL);
    strlist_free(&survey.left_out);
    return listing.is_of_a_file ? place_explain(place, -ENOTDIR, place->name, err) : rc;
}

int session_list_files(struct session *session, const char *path, struct session_reply reply,
                       struct err *err)
{
    static const struct survey kind = {0};
    return file_task_start(session, (struct file_task){list, path, .details = &kind}, reply, err);
}

int session_list_children(struct session *session, const char *path, struct session_reply reply,
                          struct err *err)
{
    static const struct survey kind = {.is_shallow = true};
    return file_task_start(session, (struct file_task){list, path, .details = &kind}, reply, err);
}

int session_list_own_files(struct session *session, const char *path, struct session_reply reply,
                           struct err *err)
{
    static const struct survey kind = {.own_files_only = true};
    return file_task_start(session, (struct file_task){list, path, .details = &kind}, reply, err);
}
