#include "changeset/handover.h"

#include "base/fd.h"
#include "changeset/kept_set.h"
#include "changeset/store.h"

#include <inttypes.h>
#include <string.h>

#define SET_HEIR "heir"

static int open_kept(const struct changeset *set, struct kept_set *kept, struct err *err)
{
    int rc = kept_set_open(kept, changeset_store_fd(set), changeset_id(set), err);
    return rc < 0 ? rc : kept_set_enter(kept, err);
}

int handover_list(const struct changeset *set, struct ledger *changes, struct err *err)
{
    AUTO_KEPT_SET kept = KEPT_SET_CLOSED;
    int rc = open_kept(set, &kept, err);
    return rc < 0 ? rc : kept_set_touched(&kept, changes, err);
}

int handover_inherit(const struct changeset *set, struct ledger *changes, struct err *err)
{
    AUTO_KEPT_SET kept = KEPT_SET_CLOSED;
    AUTO_LEDGER stale = {0};
    int rc = open_kept(set, &kept, err);
    ledger_sort(changes);
    for (size_t i = 0; rc == 0 && i < changes->count; i++) {
        const struct ledger_entry *change = &changes->entries[i];
        struct file_state now;
        if (file_state_at(kept.folder_fd, change->path, &now) < 0 ||
            !file_state_same(&now, &change->host))
            rc = ledger_add(&stale, change->path, FILE_STATE_UNKNOWN, change->host, err);
    }
    return rc == 0 && stale.count ? kept_set_settle(&kept, &stale, err) : rc;
}

char *handover_spell_state(const struct file_state *state)
{
    return mem_printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, state->mode,
                      state->inode, state->size, state->modified_ns, state->changed_ns);
}

struct file_state handover_read_state(struct bytes text)
{
    struct file_state state;
    int64_t *fields[] = {&state.mode, &state.inode, &state.size, &state.modified_ns,
                         &state.changed_ns};
    AUTO_FREE char *copy = mem_copy(text.len ? text.data : "", text.len);
    char *at = copy, *end;
    for (size_t i = 0; i < COUNT_OF(fields); i++, at = end) {
        *fields[i] = strtoll(at, &end, 10);
        if (end == at)
            return FILE_STATE_UNKNOWN;
    }
    return state;
}

int handover_promise(const struct changeset *set, const char *session_id, struct err *err)
{
    AUTO_FD fd = store_open_set(changeset_store_fd(set), changeset_id(set), err);
    return fd < 0 ? fd : store_write_file(fd, SET_HEIR, bytes_of(session_id), false, err);
}

void handover_redeem(const char *tenant, const char *id, const char *session_id)
{
    AUTO_FD store_fd = store_open(tenant, NULL, NULL);
    AUTO_KEPT_SET kept = KEPT_SET_CLOSED;
    AUTO_BUF heir = buf_with_max(strlen(session_id));
    if (store_fd >= 0 && kept_set_open(&kept, store_fd, id, NULL) == 0 &&
        fd_read_file(kept.fd, SET_HEIR, &heir) == 0 && bytes_equal(buf_bytes(&heir), session_id))
        store_remove(store_fd, id, NULL);
}
