#include "changeset/upkeep.h"

#include "base/fd.h"
#include "base/text.h"
#include "changeset/pending.h"
#include "changeset/store.h"

bool upkeep_is_interrupted(const struct kept_set *set)
{
    return kept_set_has(set, SET_JOURNAL) || kept_set_has(set, SET_APPLIED);
}

/* With an apply half done, the host's folder can't say what is a change. */
int upkeep_finish(struct kept_set *set, struct err *err)
{
    return set->is_finished || upkeep_is_interrupted(set) ? 1 : pending_finish(set, err);
}

bool upkeep_is_spent(const struct kept_set *set)
{
    return kept_set_is_empty(set) && !upkeep_is_interrupted(set);
}

static void recover(int store_fd, const char *id)
{
    AUTO_KEPT_SET set = KEPT_SET_CLOSED;
    int rc = kept_set_open(&set, store_fd, id, NULL);
    /* With no manifest, it was still being made. */
    if ((rc == -ENOENT && set.lock >= 0) || (rc == 0 && upkeep_is_spent(&set)))
        store_remove(store_fd, id, NULL);
    if (rc < 0 || set.is_finished)
        return;
    if ((rc = kept_set_enter(&set, NULL)) == 0)
        rc = upkeep_finish(&set, NULL);
    if (rc == 0) {
        store_remove(store_fd, id, NULL);
    } else if (rc > 0) {
        kept_set_prune(set.fd, set.manifest.kind);
    } else {
        /* It stays as it is, and is tried again only when somebody asks for it. */
        set.manifest.kept_bytes = 1;
        manifest_write(set.fd, &set.manifest, NULL);
    }
}

static uint64_t kept_bytes(int store_fd, const char *id, bool *is_abandoned)
{
    AUTO_KEPT_SET set = KEPT_SET_CLOSED;
    if ((set.fd = store_open_set(store_fd, id, NULL)) >= 0)
        manifest_read(set.fd, &set.manifest, NULL);
    if (is_abandoned)
        *is_abandoned = set.fd >= 0 && (!set.manifest.kept_bytes || upkeep_is_spent(&set)) &&
                        !store_is_held(store_fd, set.fd);
    return set.manifest.kept_bytes;
}

static uint64_t recover_all(int store_fd, const struct strlist *ids)
{
    uint64_t total = 0;
    for (size_t i = 0; i < ids->count; i++) {
        bool is_abandoned;
        total += kept_bytes(store_fd, ids->items[i], &is_abandoned);
        if (is_abandoned) {
            recover(store_fd, ids->items[i]);
            total += kept_bytes(store_fd, ids->items[i], NULL);
        }
    }
    return total;
}

void upkeep_recover(int store_fd, const struct strlist *ids)
{
    recover_all(store_fd, ids);
}

int upkeep_check_room(int store_fd, struct err *err)
{
    AUTO_STRLIST ids = {0};
    int rc = store_ids(store_fd, &ids, err);
    uint64_t total = recover_all(store_fd, &ids);
    if (rc == 0 && ids.count >= UPKEEP_SETS_MAX) {
        strlist_free(&ids);
        rc = store_ids(store_fd, &ids, err);
    }
    if (rc < 0 || (ids.count < UPKEEP_SETS_MAX && total < UPKEEP_BYTES_MAX))
        return rc;
    char most[TEXT_AMOUNT_SIZE];
    return err_refuse(
        err, ERR_TOO_LARGE,
        "%zu change sets of %llu MiB wait for review, and the most is %d or %s; apply "
        "or discard some (see `fumehood changes list --all`)",
        ids.count, (unsigned long long)(total / MIB), UPKEEP_SETS_MAX,
        text_size(most, UPKEEP_BYTES_MAX));
}
