#include "snapshot/snapshot.h"

#include "base/fd.h"
#include "base/whole_file.h"

#include <string.h>

/* For what an interpreter has from its template, which its limit does not count either. */
#define SHARED_BYTES (128 * MIB)

struct snapshot *snapshot_new(struct workers *workers)
{
    struct snapshot *snapshot = mem_alloc(sizeof *snapshot);
    *snapshot = (struct snapshot){1, workers, .files_fd = -1, .image_fd = -1};
    return snapshot;
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

static void close_files(void *context)
{
    AUTO_FREE struct snapshot *snapshot = context;
    fd_close(&snapshot->files_fd);
    fd_close(&snapshot->image_fd);
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references)
        return;
    snapshot_description_free(&snapshot->description);
    workers_add(snapshot->workers, (struct chore){close_files, NULL, snapshot});
}

int snapshot_make_nameless(struct snapshot *snapshot, const char *folder, struct err *err)
{
    int rc = snapshot->files_fd = whole_file_nameless(folder);
    if (rc >= 0)
        rc = snapshot->image_fd = whole_file_nameless(folder);
    return rc < 0 ? err_set(err, rc, "can't make a file in %s: %s", folder, strerror(-rc)) : 0;
}

uint64_t snapshot_image_max(const struct limits *limits)
{
    return limits->memory_bytes > UNLIMITED - SHARED_BYTES ? UNLIMITED
                                                           : limits->memory_bytes + SHARED_BYTES;
}
