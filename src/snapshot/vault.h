/* The folder in which one tenant's snapshots and paused sessions lie. Any number of engines may
 * share it, and what is in it may be damaged or forged. Every call blocks. */
#pragma once

#include "snapshot/snapshot.h"

enum vault_kind { VAULT_SNAPSHOT, VAULT_PAUSED };

/* Borrowed. */
struct vault {
    const char *home;   /* snapshots.dir */
    const char *tenant; /* NULL for the user's own */
};

/* One thing in it. The id of a paused session is the session's, and may be any text. */
struct vault_key {
    struct vault vault;
    enum vault_kind kind;
    const char *id;
};

/* Opens the tenant's folder. Without `make`, -ENOENT if there is none. */
int vault_open(struct vault vault, bool make, struct err *err);
/* Its name in that folder, for the caller to free. "" if nothing can have that id. */
char *vault_name(const struct vault_key *key);

/* Each is ERR_NOT_FOUND if there is no such thing, and ERR_INVALID if it is damaged. */
int vault_describe(const struct vault_key *key, struct snapshot_description *out, struct err *err);
/* Fills an empty snapshot, and checks every byte of it. */
int vault_load(const struct vault_key *key, struct part_memory *memory, struct snapshot *out,
               struct err *err);
int vault_remove(const struct vault_key *key, struct err *err);

/* `description` may be emptied. For a damaged one it has only what its name tells, and a warning.
 */
typedef void vault_visit(void *context, struct snapshot_description *description);
int vault_list(struct vault vault, enum vault_kind kind, vault_visit *visit, void *context,
               struct err *err);

struct vault_use {
    uint64_t bytes;
    uint64_t paused;
};

/* What is kept in an open one. Like vault_list(), it clears away expired sessions, and what a crash
 * left. */
struct vault_use vault_measure(int vault_fd);

/* Keeps others from resuming or removing a paused session, until the descriptor is closed. ERR_BUSY
 * if one is at it. */
int vault_claim(const struct vault_key *key, struct err *err);

/* A session's id names the replica that opened it. These say which one has resumed it since. */
int vault_note_holder(const struct vault_key *key, const char *holder, struct err *err);
/* NULL if there is none. The caller frees it. */
char *vault_find_holder(const struct vault_key *key);
void vault_forget_holder(const struct vault_key *key);

/* The names in the tenant's folder, and in each of its folders. */
#define VAULT_DRAFT_PREFIX "draft-"
#define VAULT_MANIFEST "manifest"
#define VAULT_FILES "files"
#define VAULT_IMAGE "image"
/* Whoever is at work on the folder has locked it. A paused session lasts at least until its
 * modification time, so that the manifest need not be read before then. */
#define VAULT_LOCK "lock"
