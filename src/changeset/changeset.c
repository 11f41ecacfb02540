#include "changeset/changeset.h"

#include "base/fd.h"
#include "base/path.h"
#include "changeset/private_copy.h"
#include "changeset/store.h"
#include "changeset/upkeep.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct changeset {
    char id[STORE_ID_SIZE];
    int store_fd;
    int fd; /* holds the set */
    struct manifest manifest;
    char *tree;
    bool is_finished, is_empty;
};

char *changeset_home(void)
{
    return store_home();
}

static void free_set(struct changeset *set)
{
    fd_close(&set->fd);
    fd_close(&set->store_fd);
    manifest_free(&set->manifest);
    free(set->tree);
    free(set);
}

static void describe(struct manifest *manifest, const struct changeset_order *order)
{
    manifest->folder = mem_strdup(order->folder);
    manifest->kind = order->kind;
    if (order->hide)
        strlist_add_all(&manifest->hide, order->hide);
    for (size_t i = 0; order->guarded && i < order->guarded->count; i++) {
        const char *path = order->guarded->items[i];
        if (!path_within(path, order->folder))
            continue;
        path += strlen(order->folder);
        strlist_add(&manifest->guarded, path + (*path == '/'));
    }
}

static int make_folder(const struct changeset *set, const struct changeset_order *order,
                       const char *name, mode_t mode, struct err *err)
{
    if (mkdirat(set->fd, name, 0700) < 0 || fchmodat(set->fd, name, mode | S_IRWXU, 0) < 0 ||
        fchownat(set->fd, name, order->uid, order->gid, 0) < 0)
        return err_sys(err, "make the change set's %s folder", name);
    return 0;
}

static int fill_copy(const struct changeset *set, const struct changeset_order *order,
                     int folder_fd, struct err *err)
{
    AUTO_FD tree_fd = open(set->tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (tree_fd < 0)
        return err_sys(err, "open %s", set->tree);
    AUTO_GITIGNORE hide = {0};
    AUTO_LEDGER baseline = {0};
    gitignore_add_all(&hide, &set->manifest.hide);
    struct private_copy_order copy = {folder_fd,          tree_fd,    &hide,
                                      order->is_unwanted, order->uid, order->gid};
    int rc = private_copy_make(&copy, &baseline, err);
    return rc < 0 ? rc : ledger_write(set->fd, SET_BASELINE, &baseline, false, err);
}

static int furnish(struct changeset *set, const struct changeset_order *order, const char *store,
                   struct err *err)
{
    const char *tree = kept_set_tree_name(order->kind);
    AUTO_FD folder_fd = fd_open_real(AT_FDCWD, order->folder, O_RDONLY | O_DIRECTORY);
    struct stat info;
    if (folder_fd < 0 || fstat(folder_fd, &info) < 0)
        return err_sys(err, "open %s", order->folder);
    set->tree = mem_printf("%s/%s/%s", store, set->id, tree);
    int rc = make_folder(set, order, tree, info.st_mode & 0777, err);
    if (rc < 0 || order->kind == CHANGESET_COPY)
        return rc < 0 ? rc : fill_copy(set, order, folder_fd, err);
    return make_folder(set, order, "work", 0700, err);
}

static int begin(struct changeset *set, struct err *err)
{
    set->manifest.began_ns = store_mark_time(set->fd);
    return manifest_write(set->fd, &set->manifest, err);
}

static int make(struct changeset *set, const struct changeset_order *order, struct err *err)
{
    AUTO_FREE char *store = NULL;
    if ((set->store_fd = store_open(order->tenant, &store, err)) < 0)
        return set->store_fd;
    AUTO_FREE char *home = path_parent(store);
    if (path_within(home, order->folder) || path_within(order->folder, home))
        return err_refuse(err, ERR_INVALID,
                          "%s can't be reviewed, since changes are kept in %s; choose another "
                          "folder, or set XDG_STATE_HOME to one outside it",
                          order->folder, home);
    int rc = upkeep_check_room(set->store_fd, err);
    if (rc < 0 || (rc = set->fd = store_add(set->store_fd, set->id, err)) < 0)
        return rc;
    describe(&set->manifest, order);
    /* The manifest comes last, and says that the set is whole. */
    if ((rc = furnish(set, order, store, err)) < 0 || (rc = begin(set, err)) < 0)
        store_remove(set->store_fd, set->id, NULL);
    return rc;
}

int changeset_create(const struct changeset_order *order, struct changeset **out, struct err *err)
{
    struct changeset *set = mem_alloc(sizeof *set);
    set->fd = -1;
    int rc = make(set, order, err);
    if (rc < 0)
        free_set(set);
    else
        *out = set;
    return rc;
}

const char *changeset_id(const struct changeset *set)
{
    return set->id;
}

int changeset_store_fd(const struct changeset *set)
{
    return set->store_fd;
}

const char *changeset_tree(const struct changeset *set)
{
    return set->tree;
}

int changeset_finish(struct changeset *set, struct err *err)
{
    if (set->is_finished)
        return !set->is_empty;
    AUTO_KEPT_SET kept = KEPT_SET_CLOSED;
    int rc = kept_set_open(&kept, set->store_fd, set->id, err);
    if (rc < 0 || (rc = kept_set_enter(&kept, err)) < 0 || (rc = upkeep_finish(&kept, err)) < 0)
        return rc;
    set->is_finished = true;
    set->is_empty = rc == 0;
    return rc;
}

void changeset_release(struct changeset *set)
{
    if (!set)
        return;
    int rc = changeset_finish(set, NULL);
    if (rc == 0)
        store_remove(set->store_fd, set->id, NULL);
    else if (rc > 0)
        kept_set_prune(set->fd, set->manifest.kind);
    free_set(set);
}
