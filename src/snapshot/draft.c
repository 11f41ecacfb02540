#include "snapshot/draft.h"

#include "base/fd.h"
#include "base/layer.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Its holder counts what is kept, and adds to it. */
#define ROOM_LOCK "room.lock"
/* Any file system can stamp a file with this, in 2106. */
#define NEVER_S UINT32_MAX

struct draft {
    struct draft_order order;
    char *name; /* NULL once it is committed */
    int vault_fd, fd, lock;
    uint64_t room;
};

static bool is_paused(const struct draft *draft)
{
    return draft->order.key.kind == VAULT_PAUSED;
}

int draft_refuse_size(uint64_t max_bytes, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    return err_refuse(err, ERR_TOO_LARGE,
                      "snapshots.max_size, which is %s, leaves no room for it; delete a snapshot, "
                      "or close a paused session",
                      text_size(size, max_bytes));
}

static int check_room(struct draft *draft, uint64_t bytes, struct err *err)
{
    struct vault_use use = vault_measure(draft->vault_fd);
    if (is_paused(draft) && use.paused >= draft->order.max_paused)
        return err_refuse(err, ERR_TOO_LARGE,
                          "%" PRIu64 " sessions are paused, the most there may be; close one",
                          use.paused);
    draft->room = use.bytes < draft->order.max_bytes ? draft->order.max_bytes - use.bytes : 0;
    return bytes < draft->room ? 0 : draft_refuse_size(draft->order.max_bytes, err);
}

static int make_file(const struct draft *draft, const char *name, mode_t mode)
{
    return openat(draft->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

static int fail(struct err *err)
{
    return err_sys(err, "can't write to snapshots.dir");
}

int draft_begin(const struct draft_order *order, struct snapshot *snapshot, struct draft **out,
                struct err *err)
{
    struct draft *draft = *out = mem_alloc(sizeof *draft);
    *draft = (struct draft){*order, NULL, vault_open(order->key.vault, true, err), -1, -1};
    int rc = draft->vault_fd < 0 ? draft->vault_fd : check_room(draft, 0, err);
    if (rc < 0)
        return rc;
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    draft->name = mem_printf(VAULT_DRAFT_PREFIX "%s", uuid);
    if (mkdirat(draft->vault_fd, draft->name, 0700) < 0 ||
        (draft->fd = fd_open_beneath(draft->vault_fd, draft->name, O_RDONLY | O_DIRECTORY, 0)) <
            0 ||
        (draft->lock = make_file(draft, VAULT_LOCK, 0600)) < 0 || flock(draft->lock, LOCK_EX) < 0 ||
        (snapshot->files_fd = make_file(draft, VAULT_FILES, 0400)) < 0 ||
        (snapshot->image_fd = make_file(draft, VAULT_IMAGE, 0400)) < 0)
        return fail(err);
    return 0;
}

uint64_t draft_room(const struct draft *draft)
{
    return draft->room;
}

/* A network file system may say only at a close that there was no room. */
static int settle(const struct draft *draft, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 || close(copy) < 0 || (is_paused(draft) && fsync(fd) < 0) ? -1 : 0;
}

static int stamp_expiry(const struct draft *draft, uint64_t at)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {(time_t)(at < NEVER_S ? at : NEVER_S)}};
    return futimens(draft->lock, times);
}

static int finish_files(const struct draft *draft, const struct snapshot *snapshot,
                        struct bytes text, struct err *err)
{
    AUTO_FD manifest = make_file(draft, VAULT_MANIFEST, 0400);
    if (manifest < 0 || fd_write_all(manifest, text.data, text.len) < 0 ||
        (is_paused(draft) && stamp_expiry(draft, snapshot->description.expires) < 0))
        return fail(err);
    const int fds[] = {snapshot->files_fd, snapshot->image_fd, manifest, draft->lock, draft->fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (settle(draft, fds[i]) < 0)
            return fail(err);
    return 0;
}

int draft_commit(struct draft *draft, struct snapshot *snapshot, struct err *err)
{
    struct snapshot_description *about = &snapshot->description;
    if (is_paused(draft))
        about->expires = (uint64_t)time(NULL) + draft->order.lifetime_ms / 1000;
    AUTO_BUF text = buf_with_max(SNAPSHOT_MANIFEST_MAX);
    if (snapshot_description_write(about, &text) < 0)
        return err_refuse(err, ERR_TOO_LARGE, "the session's variables and policy are too long");
    int rc = finish_files(draft, snapshot, buf_bytes(&text), err);
    if (rc < 0)
        return rc;
    AUTO_FD lock = fd_open_beneath(draft->vault_fd, ROOM_LOCK, O_RDWR | O_CREAT, 0600);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return fail(err);
    if ((rc = check_room(draft, text.len + about->files.size + about->image.size, err)) < 0)
        return rc;
    AUTO_FREE char *name = vault_name(&draft->order.key);
    if (renameat(draft->vault_fd, draft->name, draft->vault_fd, name) < 0)
        return fail(err);
    free(mem_take(&draft->name));
    fd_close(&lock);
    if (is_paused(draft))
        fsync(draft->vault_fd);
    return 0;
}

void draft_free(struct draft *draft)
{
    if (!draft)
        return;
    if (draft->name)
        fd_remove_tree(draft->vault_fd, draft->name);
    fd_close(&draft->lock);
    fd_close(&draft->fd);
    fd_close(&draft->vault_fd);
    free(draft->name);
    free(draft);
}
