#include "pool/provision.h"

#include "base/path.h"
#include "planner/hidden.h"

struct provision {
    struct host_folders folders;
    char *tenant;
    struct plan_settings settings;
    atomic_bool is_unwanted;

    struct strlist hidden;
    struct changeset *changeset;
    int rc;
    struct err err;
};

struct provision *provision_new(const struct host_folders *folders, const char *tenant,
                                const struct plan_settings *settings)
{
    struct provision *provision = mem_alloc(sizeof *provision);
    *provision = (struct provision){host_folders_copy(folders), mem_strdup(tenant), *settings};
    return provision;
}

void provision_free(void *context)
{
    struct provision *provision = context;
    changeset_release(provision->changeset);
    host_folders_free(&provision->folders);
    strlist_free(&provision->hidden);
    free(provision->tenant);
    free(provision);
}

void provision_cancel(struct provision *provision)
{
    provision->is_unwanted = true;
}

static bool has_mounts(const struct provision *provision)
{
    return level_traits(provision->settings.level)->private_root;
}

static bool is_reviewed(const struct provision *provision, const char *path)
{
    return provision->folders.review && path_within(path, provision->folders.reviewed);
}

static int find_hidden(struct provision *provision, struct err *err)
{
    const struct strlist *hidden = &provision->hidden;
    int rc = hidden_find(&provision->folders, &provision->is_unwanted, &provision->hidden, err);
    if (rc == 0 && provision->folders.review && path_holder(hidden, provision->folders.reviewed))
        return err_refuse(err, ERR_INVALID, "filesystem.hide: it hides the work directory itself");
    for (size_t i = 0; rc == 0 && i < hidden->count; i++)
        if (!has_mounts(provision) && !is_reviewed(provision, hidden->items[i]))
            return err_refuse(err, ERR_INVALID,
                              "filesystem.hide: the landlock level can't hide %s, which lies in a "
                              "granted folder; grant less, or move it",
                              hidden->items[i]);
    return rc;
}

static int make_changeset(struct provision *provision, struct err *err)
{
    const struct host_folders *folders = &provision->folders;
    AUTO_STRLIST hide = {0};
    strlist_add_all(&hide, &folders->hide);
    for (size_t i = 0; i < provision->hidden.count; i++)
        if (is_reviewed(provision, provision->hidden.items[i]))
            strlist_push(&hide, hidden_pattern_of(provision->hidden.items[i], folders->reviewed));
    /* An overlay's layers are mounted with their owner mapped. */
    bool is_copy = folders->review == REVIEW_COPY;
    bool changes_owner = is_copy && provision->settings.switch_user;
    struct changeset_order order = {
        .tenant = provision->tenant,
        .folder = folders->reviewed,
        .kind = is_copy ? CHANGESET_COPY : CHANGESET_OVERLAY,
        .hide = &hide,
        .guarded = &folders->unapplied,
        .is_unwanted = &provision->is_unwanted,
        .uid = changes_owner ? provision->settings.uid : (uid_t)-1,
        .gid = changes_owner ? provision->settings.gid : (gid_t)-1,
    };
    return changeset_create(&order, &provision->changeset, err);
}

void provision_make(void *context)
{
    struct provision *provision = context;
    provision->rc = find_hidden(provision, &provision->err);
    if (provision->rc == 0 && provision->folders.review)
        provision->rc = make_changeset(provision, &provision->err);
}

static void add_reviewed(const struct provision *provision, struct plan *plan)
{
    const char *tree = changeset_tree(provision->changeset), *folder = provision->folders.reviewed;
    AUTO_FREE char *layers = path_parent(tree);
    if (provision->folders.review == REVIEW_OVERLAY)
        plan_add_data(plan, GRANT_OVERLAY, folder, bytes_of(layers));
    else if (has_mounts(provision))
        plan_add_data(plan, GRANT_STAND_IN, folder, bytes_of(tree));
    else
        plan_add(plan, GRANT_WRITE, tree);
}

int provision_add_grants(const struct provision *provision, struct plan *plan, struct err *err)
{
    if (provision->rc < 0) {
        *err = provision->err;
        return provision->rc;
    }
    if (provision->changeset)
        add_reviewed(provision, plan);
    for (size_t i = 0; i < provision->hidden.count; i++) {
        const char *path = provision->hidden.items[i];
        if (!is_reviewed(provision, path))
            plan_add_data(plan, GRANT_HIDDEN, path,
                          bytes_of(path_holder(&provision->folders.searched, path)));
        else if (provision->folders.review == REVIEW_OVERLAY)
            plan_add(plan, GRANT_MASKED, path);
    }
    return 0;
}

const char *provision_workspace(const struct provision *provision)
{
    if (!provision->changeset)
        return NULL;
    return has_mounts(provision) ? provision->folders.reviewed
                                 : changeset_tree(provision->changeset);
}

struct origin provision_origin(const struct provision *provision)
{
    if (!provision_changeset(provision))
        return (struct origin){0};
    return (struct origin){provision->folders.reviewed, changeset_tree(provision->changeset),
                           provision->folders.review == REVIEW_OVERLAY, &provision->hidden};
}

struct changeset *provision_changeset(const struct provision *provision)
{
    return provision ? provision->changeset : NULL;
}
