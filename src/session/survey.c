#include "session/survey.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/gitignore.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define DEPTH_MAX 64
#define TIME_MAX_MS 20000
#define LEFT_OUT_NAMED 20
/* The code writes these rules, and each is tried on each name. */
#define IGNORE_FILE_MAX (64 * KIB)
#define RULES_MAX 10000

struct sieve {
    bool is_on;
    struct gitignore rules;
    size_t counts[DEPTH_MAX + 1]; /* of the rules from above each open folder */
};

static void sieve_free(struct sieve *sieve)
{
    gitignore_free(&sieve->rules);
}

static void add_rules(struct sieve *sieve, int folder, const char *file, const char *folder_path)
{
    if (!sieve->is_on || sieve->rules.count >= RULES_MAX)
        return;
    AUTO_FD fd = fd_open_beneath(folder, file, O_RDONLY, 0);
    AUTO_BUF lines = buf_with_max(IGNORE_FILE_MAX);
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && fd_read_all(fd, &lines) == 0)
        gitignore_add(&sieve->rules, strcmp(folder_path, ".") == 0 ? "" : folder_path,
                      buf_bytes(&lines));
}

static void add_folders_rules(struct sieve *sieve, int folder, const char *path)
{
    add_rules(sieve, folder, ".git/info/exclude", path);
    add_rules(sieve, folder, ".gitignore", path);
}

static bool is_environment(int above, const char *name)
{
    static const char *const marks[] = {"pyvenv.cfg", "conda-meta"};
    AUTO_FD folder = fd_open_beneath(above, name, O_PATH | O_DIRECTORY, 0);
    struct stat info;
    for (size_t i = 0; folder >= 0 && i < COUNT_OF(marks); i++)
        if (fstatat(folder, marks[i], &info, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    return false;
}

static bool leaves_out(const struct sieve *sieve, const struct tree_entry *entry)
{
    static const char *const names[] = {".git", ".fumehood", "__pycache__", "node_modules"};
    bool is_folder = S_ISDIR(entry->info.stx_mode);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(entry->name, names[i]) == 0)
            return true;
    return gitignore_matches(&sieve->rules, entry->path, is_folder) ||
           (is_folder && is_environment(entry->folder, entry->name));
}

/* Gathers the rules of the folders above the place, and finds whether it is left out itself. */
static void descend(struct sieve *sieve, const struct place *place)
{
    AUTO_FREE char *names = mem_strdup(place->name);
    AUTO_FREE char *path = mem_strdup(".");
    char *rest = strcmp(names, ".") == 0 ? NULL : names;
    for (const char *name; sieve->is_on && (name = strsep(&rest, "/"));) {
        AUTO_FD folder = fd_open_beneath(place->workspace.fd, path, O_PATH | O_DIRECTORY, 0);
        add_folders_rules(sieve, folder, path);
        free(path);
        path = mem_copy(place->name, (size_t)(name - names) + strlen(name));
        sieve->is_on =
            !leaves_out(sieve, &(struct tree_entry){folder, name, path, .info.stx_mode = S_IFDIR});
    }
}

static int enter(struct sieve *sieve, struct tree_walk *walk, const struct tree_entry *entry)
{
    int folder = entry->depth < DEPTH_MAX ? tree_walk_enter(walk) : -ENAMETOOLONG;
    sieve->counts[entry->depth] = sieve->rules.count;
    if (folder >= 0)
        add_folders_rules(sieve, folder, entry->path);
    return folder;
}

/* Returns whether to go on. */
static bool consider(struct survey *survey, struct sieve *sieve, struct tree_walk *walk,
                     const struct tree_entry *entry)
{
    if (sieve->is_on && leaves_out(sieve, entry)) {
        if (survey->left_out.count < LEFT_OUT_NAMED)
            strlist_add(&survey->left_out, entry->path);
        return true;
    }
    if (!survey->visit(survey->context, entry))
        return false;
    if (S_ISDIR(entry->info.stx_mode) && !survey->is_shallow &&
        enter(sieve, walk, entry) == -ENAMETOOLONG)
        survey->truncated = true;
    return true;
}

int survey_take(struct survey *survey, const struct place *place, struct err *err)
{
    CLEANUP(sieve_free) struct sieve sieve = {.is_on = survey->own_files_only};
    uint64_t deadline = clock_ms() + TIME_MAX_MS;
    AUTO_TREE_WALK walk = NULL;
    struct tree_entry entry;
    int rc = place_walk(place, &walk, &entry, err);
    if (rc < 0)
        return rc;
    if (S_ISLNK(entry.info.stx_mode))
        return place_explain(place, -ELOOP, place->name, err);
    if (!S_ISDIR(entry.info.stx_mode)) {
        survey->truncated = !survey->visit(survey->context, &entry);
        return 0;
    }
    descend(&sieve, place);
    if ((rc = enter(&sieve, walk, &entry)) < 0)
        return place_explain(place, rc, place->name, err);
    bool going = true;
    while (going && (rc = tree_walk_next(walk, &entry)) != 0) {
        if (entry.leaving)
            gitignore_truncate(&sieve.rules, sieve.counts[entry.depth]);
        else if (rc > 0 && !workspace_hides(&place->workspace, entry.path))
            going = consider(survey, &sieve, walk, &entry);
        going &= clock_ms() < deadline;
    }
    survey->truncated |= !going;
    return 0;
}
