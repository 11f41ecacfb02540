#include "session/files.h"

#include "base/fd.h"
#include "session/call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define DEPTH_MAX 64

int files_open(const struct session_parts *parts, const char *path, uint64_t *size, struct err *err)
{
    struct workspace workspace = paths_workspace(parts);
    AUTO_FREE char *name = paths_relative(parts, path, err);
    if (!name)
        return -EINVAL;
    AUTO_FD fd = workspace_open(&workspace, name, O_RDONLY);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return workspace_explain(&workspace, fd < 0 ? fd : -errno, name, err);
    if ((*size = (uint64_t)info.st_size) > SESSION_FILE_MAX)
        return paths_too_large(name, "what can be read at once", SESSION_FILE_MAX, err);
    return fd_take(&fd);
}

struct listing {
    struct buf path;
    json_t *entries; /* NULL to count only */
    size_t count;
    uint64_t bytes;
    bool truncated;
};

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "link" : "other";
}

static void read_names(struct listing *listing, DIR *dir, struct strlist *names)
{
    for (struct dirent *entry; (entry = fd_next_entry(dir)); listing->count++) {
        if (listing->count == SESSION_LISTING_MAX) {
            listing->truncated = true;
            break;
        }
        strlist_add(names, entry->d_name);
    }
    strlist_sort(names);
}

static void list_folder(struct listing *listing, int parent, const char *name, int depth)
{
    AUTO_DIR dir = depth < DEPTH_MAX ? fd_open_dir(parent, name) : NULL;
    AUTO_STRLIST names = {0};
    listing->truncated |= depth == DEPTH_MAX;
    if (dir)
        read_names(listing, dir, &names);
    size_t len = listing->path.len;
    for (size_t i = 0; i < names.count; buf_truncate(&listing->path, len), i++) {
        struct stat info;
        if (buf_printf(&listing->path, "%s%s", len ? "/" : "", names.items[i]) < 0 ||
            fstatat(dirfd(dir), names.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        listing->bytes += (uint64_t)info.st_blocks * 512;
        if (listing->entries)
            json_array_append_new(listing->entries,
                                  json_pack("{so sI ss}", "path",
                                            codec_json_text(buf_bytes(&listing->path)), "size",
                                            (json_int_t)(S_ISREG(info.st_mode) ? info.st_size : 0),
                                            "type", type_name(info.st_mode)));
        if (S_ISDIR(info.st_mode))
            list_folder(listing, dirfd(dir), names.items[i], depth + 1);
    }
}

static int list(const struct workspace *workspace, const char *name, struct listing *listing)
{
    int rc = workspace_act_as_run(workspace->settings, true);
    AUTO_FD folder = rc < 0 ? rc : fd_open_beneath(workspace->fd, name, O_RDONLY | O_DIRECTORY, 0);
    listing->path = buf_with_max(PATH_MAX);
    if (strcmp(name, ".") != 0)
        buf_add_text(&listing->path, name);
    if (folder >= 0)
        list_folder(listing, folder, ".", 0);
    buf_free(&listing->path);
    workspace_act_as_run(workspace->settings, false);
    return folder < 0 ? folder : 0;
}

uint64_t files_count_bytes(const struct workspace *workspace)
{
    struct listing listing = {0};
    list(workspace, ".", &listing);
    return listing.bytes;
}

struct listing_call {
    struct session_call *call;
    struct workspace workspace;
    char *name;
    struct listing listing;
    int rc;
};

static void make_listing(void *context)
{
    struct listing_call *asked = context;
    asked->rc = list(&asked->workspace, asked->name, &asked->listing);
}

static void answer_listing(void *context)
{
    AUTO_FREE struct listing_call *asked = context;
    AUTO_FREE char *name = asked->name;
    json_auto_t *entries = asked->listing.entries;
    struct err err;
    if (asked->rc < 0 && workspace_explain(&asked->workspace, asked->rc, name, &err))
        session_call_fail(asked->call, &err);
    else
        session_call_answer(asked->call, json_pack("{sO sb}", "files", entries, "truncated",
                                                   asked->listing.truncated));
}

int files_list(const struct session_parts *parts, const char *path, struct session_reply reply,
               struct err *err)
{
    struct session_call *call;
    AUTO_FREE char *name = paths_relative(parts, path, err);
    int rc = name ? session_call_begin(parts, GATE_SHARED, reply, &call, err) : -EINVAL;
    if (rc < 0)
        return rc;
    struct listing_call *asked = mem_alloc(sizeof *asked);
    *asked = (struct listing_call){
        call, paths_workspace(parts), mem_take(&name), {.entries = json_array()}};
    workers_add(parts->workers, (struct chore){make_listing, answer_listing, asked});
    return 0;
}
