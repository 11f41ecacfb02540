/* What a snapshot says about itself, in its manifest. docs/snapshot-format.md specifies it. No I/O.
 */
#pragma once

#include "base/codec.h"
#include "base/err.h"
#include "base/strlist.h"
#include "snapshot/part.h"

/* The one that is written. Every earlier one is read. */
#define SNAPSHOT_FORMAT 1
#define SNAPSHOT_MANIFEST_MAX (4 * MIB)

/* The kinds of workspace. The files of a host's folder are not in a snapshot. */
#define SNAPSHOT_OWN "own"
#define SNAPSHOT_REVIEW "review"
#define SNAPSHOT_HOST "host"

/* A plain value that owns its fields. Text and JSON may be NULL, unless it is said to be required.
 */
struct snapshot_description {
    char *id;         /* required; of a paused session, the session's */
    char *tenant;     /* NULL for the user's own */
    char *session_id; /* required */
    char *created;    /* required; RFC 3339 */
    char *agent_id;
    json_t *metadata;
    char *template; /* as in a session's options */
    char *name;     /* that its maker gave it */
    struct strlist env;
    uint64_t steps, marks; /* how many the session had made */

    char *workspace; /* required; its kind */
    char *work_dir;
    char *change_set;
    struct strlist folders; /* ROOT=PATH, as the session's code saw them */
    struct strlist shells;  /* the names of those whose state is among the files */
    struct strlist names;   /* of hosts that its code has been given addresses for */
    struct snapshot_part files;
    struct snapshot_part image; /* absent with no interpreter, */
    char *no_image;             /* or for this reason */
    char *interpreter;          /* what the image is of, for people to read */
    struct strlist warnings;

    /* Only of a paused session. */
    json_t *policy;  /* what its caller stated */
    json_t *session; /* as it was last described */
    char *attachment;
    uint64_t expires; /* in seconds since 1970; 0 leaves it to the time of its lock */
};

#define AUTO_DESCRIPTION CLEANUP(snapshot_description_free) struct snapshot_description

void snapshot_description_free(struct snapshot_description *description);
/* -EMSGSIZE if the buffer is too small. */
int snapshot_description_write(const struct snapshot_description *description, struct buf *text);
/* `text` may be hostile. ERR_INVALID says what is wrong. Free `out` after a failure too. */
int snapshot_description_read(struct bytes text, struct snapshot_description *out, struct err *err);
/* {snapshot_id, session_id, created, size, has_variables, agent_id, metadata, warnings}. */
json_t *snapshot_description_show(const struct snapshot_description *description);
