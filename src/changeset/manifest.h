/* What a change set says about itself, in its manifest.json. */
#pragma once

#include "base/codec.h"
#include "base/err.h"
#include "base/strlist.h"

#define MANIFEST_VERSION 1

enum changeset_kind {
    CHANGESET_OVERLAY, /* upper/ and work/, for a mount with userxattr, no redirects, no metacopy */
    CHANGESET_COPY,    /* tree/, a private copy of the whole folder */
};

struct manifest {
    char *folder;
    enum changeset_kind kind;
    int64_t began_ns; /* since 1970 */
    struct strlist hide;
    struct strlist guarded; /* relative to the folder */
    uint64_t kept_bytes;    /* 0 until the set is finished */
};

#define AUTO_MANIFEST CLEANUP(manifest_free) struct manifest

void manifest_free(struct manifest *manifest);
/* Each takes the set's own folder. */
int manifest_read(int set_fd, struct manifest *manifest, struct err *err);
int manifest_write(int set_fd, const struct manifest *manifest, struct err *err);
