#include "e2b/route_entries.h"

#include "base/fd.h"
#include "base/path.h"
#include "e2b/places.h"
#include "e2b/refusals.h"
#include "e2b/sandbox.h"
#include "e2b/wire.h"
#include "session/file_task.h"
#include "session/files.h"
#include "session/listing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

struct entry_call {
    struct api_call *call;
    char *path;
    char *source; /* of a move, whose destination is `path` */
    uint64_t depth;
};

/* On a worker. */

static json_t *show_permissions(mode_t mode)
{
    char text[] = "-rwxrwxrwx";
    for (int i = 0; i < 9; i++)
        if (!(mode & (S_IRUSR >> i)))
            text[1 + i] = '-';
    if (S_ISDIR(mode) || S_ISLNK(mode))
        text[0] = S_ISDIR(mode) ? 'd' : 'L';
    return json_string(text);
}

/* A link has its target's type, since older clients list no other. The kernel follows no link for
 * this: the target is looked up as a path of the caller's would be. */
static const char *type_of(const struct place *place, const struct tree_entry *entry,
                           const char *target)
{
    struct stat info = {.st_mode = entry->info.stx_mode};
    if (*target && *target != '/') {
        AUTO_FREE char *path =
            mem_printf("%.*s%s", (int)(path_name(entry->path) - entry->path), entry->path, target);
        AUTO_FD fd = fd_open_beneath(place->workspace.fd, path, O_PATH, 0);
        if (fd >= 0 && fstat(fd, &info) < 0)
            info.st_mode = S_IFLNK;
    }
    return S_ISDIR(info.st_mode)   ? "FILE_TYPE_DIRECTORY"
           : S_ISLNK(info.st_mode) ? "FILE_TYPE_SYMLINK"
                                   : "FILE_TYPE_FILE";
}

static json_t *show_entry(const struct place *place, const char *top,
                          const struct tree_entry *entry)
{
    const struct statx *info = &entry->info;
    AUTO_FREE char *path = entry->depth ? path_absolute(top, entry->below_top) : mem_strdup(top);
    char target[PATH_MAX];
    ssize_t len = S_ISLNK(info->stx_mode)
                      ? readlinkat(entry->folder, entry->name, target, sizeof target - 1)
                      : -1;
    target[len < 0 ? 0 : len] = '\0';
    const char *type = type_of(place, entry, target);
    return json_pack(
        "{so so ss so si so ss ss so so* sb}", "name", codec_json_path(bytes_of(path_name(path))),
        "path", codec_json_path(bytes_of(path)), "type", type, "size",
        json_sprintf("%" PRIu64, (uint64_t)info->stx_size), "mode", info->stx_mode & 0777,
        "permissions", show_permissions(info->stx_mode), "owner", E2B_USER, "group", E2B_USER,
        "modifiedTime",
        e2b_time(1000 * (info->stx_mtime.tv_sec % (INT64_MAX / 2000)) +
                 info->stx_mtime.tv_nsec / 1000000),
        "symlinkTarget", len < 0 ? NULL : codec_json_path((struct bytes){target, (size_t)len}),
        "isSymlink", S_ISLNK(info->stx_mode));
}

static int describe(const struct place *place, const struct place *other, const void *details,
                    json_t **answer, struct err *err)
{
    (void)other;
    const struct entry_call *asked = details;
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc = place_walk(place, &walk, &entry, err);
    if (rc == 0)
        *answer = json_pack("{so}", "entry", show_entry(place, asked->path, &entry));
    return rc;
}

static int list(const struct place *place, const struct place *other, const void *details,
                json_t **answer, struct err *err)
{
    (void)other;
    const struct entry_call *asked = details;
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc = place_walk(place, &walk, &entry, err);
    if (rc < 0)
        return rc;
    json_t *entries = json_array();
    *answer = json_pack("{so}", "entries", entries);
    rc = S_ISDIR(entry.info.stx_mode)   ? tree_walk_enter(walk)
         : S_ISLNK(entry.info.stx_mode) ? -ELOOP
                                        : -ENOTDIR;
    while (rc >= 0 && (rc = tree_walk_next(walk, &entry)) > 0) {
        if (entry.leaving || workspace_hides(&place->workspace, entry.path))
            continue;
        if (json_array_size(entries) == SESSION_LISTING_MAX)
            return err_refuse(err, ERR_TOO_LARGE, "%.200s: a listing may have %d entries",
                              asked->path, SESSION_LISTING_MAX);
        json_array_append_new(entries, show_entry(place, asked->path, &entry));
        if (S_ISDIR(entry.info.stx_mode) && entry.depth < asked->depth &&
            (rc = tree_walk_enter(walk)) == -ENOENT)
            rc = 0;
    }
    return place_explain(place, rc, entry.path, err);
}

/* On the loop. */

static struct api_call *entry_call_free(struct entry_call *asked)
{
    struct api_call *call = asked->call;
    free(asked->path);
    free(asked->source);
    free(asked);
    return call;
}

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    json_auto_t *empty = json_object();
    if (err)
        e2b_fail(entry_call_free(context), err);
    else
        api_reply(entry_call_free(context), 200, answer ? answer : empty);
}

typedef void reply_hook(void *context, json_t *answer, const struct err *err);

static struct session_reply then(struct entry_call *asked, reply_hook *done)
{
    return (struct session_reply){done, asked, api_trace_id(asked->call)};
}

static struct session *session_of(const struct entry_call *asked, struct err *err)
{
    return tenant_find_session(api_tenant(asked->call), api_target(asked->call)->session_id, err);
}

static void look(struct entry_call *asked, reply_hook *done)
{
    struct err err;
    struct session *session = session_of(asked, &err);
    struct file_task task = {asked->depth ? list : describe, asked->path, .details = asked};
    if (!session || file_task_start(session, task, then(asked, done), &err) < 0)
        on_answer(asked, NULL, &err);
}

static void on_changed(void *context, json_t *answer, const struct err *err)
{
    if (err)
        on_answer(context, answer, err);
    else
        look(context, on_answer);
}

static int read_path(const struct session *session, const json_t *request, const char *key,
                     char **out, struct err *err)
{
    const char *given = "";
    int rc = e2b_read_text(request, key, &given, err);
    return rc < 0 || !(*out = e2b_file_path(session, given, err)) ? -EINVAL : 0;
}

/* NULL after refusing the call. `source_key` may be NULL. */
static struct entry_call *begin(struct api_call *call, const char *key, const char *source_key)
{
    const struct session *session = e2b_session_for(call);
    if (!session)
        return NULL;
    const json_t *request = api_body(call)->json;
    struct entry_call *asked = mem_alloc(sizeof *asked);
    asked->call = call;
    struct err err;
    if (read_path(session, request, key, &asked->path, &err) == 0 &&
        (!source_key || read_path(session, request, source_key, &asked->source, &err) == 0))
        return asked;
    on_answer(asked, NULL, &err);
    return NULL;
}

void e2b_route_stat(struct api_call *call)
{
    struct entry_call *asked = begin(call, "path", NULL);
    if (asked)
        look(asked, on_answer);
}

void e2b_route_list_dir(struct api_call *call)
{
    struct entry_call *asked = begin(call, "path", NULL);
    struct err err;
    if (!asked)
        return;
    int rc = e2b_read_number(api_body(call)->json, "depth", UINT32_MAX, &asked->depth, &err);
    asked->depth += !asked->depth;
    if (rc < 0)
        on_answer(asked, NULL, &err);
    else
        look(asked, on_answer);
}

static void make_if_missing(void *context, json_t *answer, const struct err *missing)
{
    struct entry_call *asked = context;
    struct err err;
    if (!missing) {
        const char *type =
            json_string_value(json_object_get(json_object_get(answer, "entry"), "type"));
        bool is_folder = strcmp(type, "FILE_TYPE_DIRECTORY") == 0;
        AUTO_FREE char *path = mem_take(&asked->path);
        api_refuse(entry_call_free(asked), is_folder ? E2B_STATUS_EXISTS : 400,
                   "%.200s is there already%s", path, is_folder ? "" : ", and is not a folder");
        return;
    }
    struct session *session = session_of(asked, &err);
    if (!session || session_make_dir(session, asked->path, then(asked, on_changed), &err) < 0)
        on_answer(asked, NULL, &err);
}

void e2b_route_make_dir(struct api_call *call)
{
    struct entry_call *asked = begin(call, "path", NULL);
    if (asked)
        look(asked, make_if_missing);
}

void e2b_route_move(struct api_call *call)
{
    struct entry_call *asked = begin(call, "destination", "source");
    struct err err;
    if (asked && session_move(session_of(asked, NULL), asked->source, asked->path,
                              then(asked, on_changed), &err) < 0)
        on_answer(asked, NULL, &err);
}

/* To remove what is not there is no error. */
static void on_removed(void *context, json_t *answer, const struct err *err)
{
    bool was_missing = err && err->kind == ERR_NOT_FOUND && session_of(context, NULL);
    on_answer(context, answer, was_missing ? NULL : err);
}

void e2b_route_remove(struct api_call *call)
{
    struct entry_call *asked = begin(call, "path", NULL);
    struct err err;
    if (asked &&
        session_remove(session_of(asked, NULL), asked->path, then(asked, on_removed), &err) < 0)
        on_answer(asked, NULL, &err);
}
