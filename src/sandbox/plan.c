#include "sandbox/plan.h"

#include "base/fd.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct record {
    const char *lent;
    uint64_t kind;
    uint32_t path_len;
    uint32_t data_len;
};

struct plan plan_new(void)
{
    struct plan plan;
    memset(&plan, 0, sizeof plan); /* the padding too: plans are compared as bytes */
    plan.grants = buf_with_max(PLAN_MAX);
    return plan;
}

struct plan plan_copy(const struct plan *plan)
{
    struct plan copy = plan_new();
    memcpy(&copy.settings, &plan->settings, sizeof copy.settings);
    buf_add(&copy.grants, plan->grants.data, plan->grants.len);
    copy.grants.overflowed |= plan->grants.overflowed;
    return copy;
}

void plan_free(struct plan *plan)
{
    buf_free(&plan->grants);
}

static void add_head(struct buf *into, const struct grant *grant, const char *lent)
{
    struct record record = {lent, grant->kind, (uint32_t)strlen(grant->path),
                            (uint32_t)grant->data.len};
    buf_add(into, &record, sizeof record);
    buf_add(into, grant->path, record.path_len + 1);
}

void plan_add_grant(struct plan *plan, const struct grant *grant)
{
    add_head(&plan->grants, grant, grant->lent ? grant->data.data : NULL);
    buf_add(&plan->grants, grant->data.data, grant->lent ? 0 : grant->data.len);
    buf_add(&plan->grants, "", 1);
}

void plan_add_data(struct plan *plan, enum grant_kind kind, const char *path, struct bytes data)
{
    plan_add_grant(plan, &(struct grant){kind, path, data});
}

void plan_add(struct plan *plan, enum grant_kind kind, const char *path)
{
    plan_add_data(plan, kind, path, bytes_of(""));
}

bool plan_next(const struct plan *plan, size_t *at, struct grant *grant)
{
    struct record record;
    if (plan->grants.len - *at < sizeof record)
        return false;
    memcpy(&record, plan->grants.data + *at, sizeof record);
    size_t size = sizeof record + record.path_len + 1 + (record.lent ? 0 : record.data_len) + 1;
    if (plan->grants.len - *at < size)
        return false;
    grant->kind = record.kind;
    grant->path = plan->grants.data + *at + sizeof record;
    grant->lent = record.lent != NULL;
    grant->data.data = record.lent ? record.lent : grant->path + record.path_len + 1;
    grant->data.len = record.data_len;
    *at += size;
    return true;
}

struct grant plan_find(const struct plan *plan, enum grant_kind kind)
{
    struct grant grant;
    PLAN_EACH (plan, grant)
        if (grant.kind == kind)
            return grant;
    return (struct grant){.kind = kind};
}

bool grant_is_zone_tree(enum grant_kind kind)
{
    return kind == GRANT_READ || kind == GRANT_DATA || kind == GRANT_DEVICE;
}

bool grant_is_box_tree(enum grant_kind kind)
{
    return kind == GRANT_WRITE || kind == GRANT_STAND_IN || kind == GRANT_OVERLAY ||
           kind == GRANT_PRIVATE;
}

bool grant_is_guard(enum grant_kind kind)
{
    return kind == GRANT_GUARD || kind == GRANT_GUARD_NAME || kind == GRANT_BARRED ||
           kind == GRANT_HIDDEN;
}

void plan_encode(const struct plan *plan, struct buf *into)
{
    buf_add(into, &plan->settings, sizeof plan->settings);
    buf_add(into, plan->grants.data, plan->grants.len);
    into->overflowed |= plan->grants.overflowed;
}

int plan_decode(struct bytes encoded, struct plan *plan)
{
    size_t head = sizeof plan->settings;
    if (encoded.len < head)
        return -EBADMSG;
    memcpy(&plan->settings, encoded.data, head);
    return buf_add(&plan->grants, encoded.data + head, encoded.len - head);
}

int plan_save(const struct plan *plan)
{
    AUTO_FD fd = memfd_create("plan", MFD_CLOEXEC);
    AUTO_BUF pending = buf_with_max(PLAN_MAX);
    int rc = fd < 0 ? -errno : buf_add(&pending, &plan->settings, sizeof plan->settings);
    struct grant grant;
    PLAN_EACH (plan, grant) {
        add_head(&pending, &grant, NULL);
        if (!grant.lent) {
            buf_add(&pending, grant.data.data, grant.data.len);
        } else if (rc == 0 && (rc = fd_write_all(fd, pending.data, pending.len)) == 0) {
            buf_truncate(&pending, 0);
            rc = fd_write_all(fd, grant.data.data, grant.data.len);
        }
        buf_add(&pending, "", 1);
    }
    if (rc == 0)
        rc = plan->grants.overflowed || pending.overflowed
                 ? -E2BIG
                 : fd_write_all(fd, pending.data, pending.len);
    return rc < 0 ? rc : fd_take(&fd);
}

int plan_map(int fd, struct plan *plan)
{
    struct stat info;
    size_t head = sizeof plan->settings;
    if (fstat(fd, &info) < 0)
        return -errno;
    if ((size_t)info.st_size < head)
        return -EBADMSG;
    char *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return -errno;
    memcpy(&plan->settings, data, head);
    size_t len = (size_t)info.st_size - head;
    plan->grants = (struct buf){data + head, len, len, len};
    return 0;
}
