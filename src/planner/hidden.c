#include "planner/hidden.h"

#include "base/fd.h"
#include "base/gitignore.h"
#include "base/path.h"
#include "planner/path_trace.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Each costs a sandbox a mount. */
#define FOUND_MAX 1000
#define NAMES_MAX 5000000

struct search {
    struct gitignore patterns;
    const struct strlist *tops, *writable;
    const atomic_bool *is_unwanted;
    struct strlist *found;
    struct strlist loose;  /* what matches only by a link that a run could remove */
    struct strlist unread; /* folders, by their paths beneath the top */
    size_t names;
    const char *top;
    int top_fd;
};

static unsigned char type_of(DIR *dir, const struct dirent *entry)
{
    struct stat info;
    if (entry->d_type != DT_UNKNOWN ||
        fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return entry->d_type;
    return IFTODT(info.st_mode);
}

static bool passes_writable_link(const struct search *search, const char *path)
{
    AUTO_TRACE way = path_trace(path);
    for (size_t i = 0; i < way.links.count; i++)
        if (path_holder(search->writable, way.links.items[i]))
            return true;
    return false;
}

static void note(struct search *search, const char *beneath, bool is_link)
{
    AUTO_FREE char *path = path_absolute(search->top, beneath);
    AUTO_FREE char *real = is_link ? realpath(path, NULL) : mem_take(&path);
    if (!real || !path_holder(search->tops, real) || strlist_has(search->tops, real))
        return;
    bool is_loose = is_link && passes_writable_link(search, path);
    strlist_add_unique(is_loose ? &search->loose : search->found, real);
}

/* A link may stand for a file or a folder, and an exception for one must not spare the other. */
static bool matches(const struct search *search, const char *beneath, unsigned char type)
{
    return gitignore_matches(&search->patterns, beneath, type == DT_DIR) ||
           (type == DT_LNK && gitignore_matches(&search->patterns, beneath, true));
}

/* A link can't be pinned, and without it the next sandbox would hide nothing. */
static int check_loose(const struct search *search, struct err *err)
{
    for (size_t i = 0; i < search->loose.count; i++) {
        const char *path = search->loose.items[i];
        if (path_holder(search->found, path))
            continue;
        AUTO_FREE char *pattern = hidden_pattern_of(path, path_holder(search->tops, path));
        return err_refuse(err, ERR_INVALID,
                          "filesystem.hide: %s matches only through a link, which a run could "
                          "remove; add '%s'",
                          path, pattern);
    }
    return 0;
}

static int check_bounds(const struct search *search, struct err *err)
{
    if (*search->is_unwanted)
        return err_set(err, -ECANCELED, "the sandbox is no longer wanted");
    if (search->found->count + search->loose.count > FOUND_MAX)
        return err_refuse(err, ERR_INVALID,
                          "filesystem.hide: more than %d files match; name their folders instead",
                          FOUND_MAX);
    if (search->names > NAMES_MAX)
        return err_refuse(err, ERR_INVALID,
                          "filesystem.hide: the granted folders have more than %d names to search",
                          NAMES_MAX);
    return 0;
}

static int search_folder(struct search *search, const char *folder, struct err *err)
{
    AUTO_FD fd = fd_open_beneath(search->top_fd, folder[0] ? folder : ".", O_PATH | O_DIRECTORY, 0);
    AUTO_DIR dir = fd < 0 ? NULL : fd_open_dir(fd, ".");
    if (!dir && errno == EACCES && folder[0])
        note(search, folder, false);
    else if (!dir && errno != ENOENT)
        return err_sys(err, "filesystem.hide: search %s/%s", search->top, folder);
    int rc = check_bounds(search, err);
    for (struct dirent *entry; rc == 0 && dir && (errno = 0, entry = fd_next_entry(dir));) {
        AUTO_FREE char *beneath = mem_printf("%s%s%s", folder, folder[0] ? "/" : "", entry->d_name);
        unsigned char type = type_of(dir, entry);
        search->names++;
        if (matches(search, beneath, type))
            note(search, beneath, type == DT_LNK);
        else if (type == DT_DIR)
            strlist_push(&search->unread, mem_take(&beneath));
        rc = check_bounds(search, err);
    }
    if (rc == 0 && dir && errno && errno != ENOENT)
        return err_sys(err, "filesystem.hide: search %s/%s", search->top, folder);
    return rc;
}

static int search_top(struct search *search, const char *top, struct err *err)
{
    AUTO_FD fd = fd_open_real(AT_FDCWD, top, O_PATH | O_DIRECTORY);
    /* A file that is granted by its own name is meant to be seen. */
    if (fd < 0)
        return fd == -ENOTDIR ? 0 : err_sys(err, "filesystem.hide: search %s", top);
    search->top = top;
    search->top_fd = fd;
    int rc = search_folder(search, "", err);
    while (rc == 0 && search->unread.count) {
        AUTO_FREE char *folder = mem_take(&search->unread.items[--search->unread.count]);
        rc = search_folder(search, folder, err);
    }
    return rc;
}

int hidden_find(const struct host_folders *folders, const atomic_bool *is_unwanted,
                struct strlist *found, struct err *err)
{
    AUTO_STRLIST all = {0};
    const struct strlist *tops = &folders->searched;
    struct search search = {
        .tops = tops, .writable = &folders->writable, .is_unwanted = is_unwanted, .found = &all};
    gitignore_add_all(&search.patterns, &folders->hide);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < tops->count; i++)
        rc = search_top(&search, tops->items[i], err);
    if (rc == 0)
        rc = check_loose(&search, err);
    strlist_sort(&all);
    for (size_t i = 0; rc == 0 && i < all.count; i++)
        if (!path_holder(found, all.items[i]))
            strlist_add(found, all.items[i]);
    gitignore_free(&search.patterns);
    strlist_free(&search.unread);
    strlist_free(&search.loose);
    return rc;
}

char *hidden_pattern_of(const char *path, const char *top)
{
    AUTO_BUF pattern = buf_with_max(3 * strlen(path));
    for (const char *at = path + strlen(top); *at; at++)
        if (*at == '\r') /* which at the end would be taken for a line's, even if escaped */
            buf_add_text(&pattern, "[\r]");
        else
            buf_printf(&pattern, "%s%c", strchr("*?[\\ ", *at) ? "\\" : "", *at);
    return mem_strdup(buf_text(&pattern));
}
