/* What one box needs of the host's folders, and can't be built ahead with: the names to hide as
 * they are now, and a change set of its own. */
#pragma once

#include "changeset/changeset.h"
#include "planner/host_folders.h"
#include "pool/origin.h"

struct provision;

/* `tenant` may be NULL. It borrows nothing. */
struct provision *provision_new(const struct host_folders *folders, const char *tenant,
                                const struct plan_settings *settings);
/* These two take a struct provision, and belong on a worker. */
void provision_make(void *context);
void provision_free(void *context);
/* From any thread: a making that is under way fails soon, and leaves nothing. */
void provision_cancel(struct provision *provision);

/* Once it has been made: adds its grants to a box's plan, or fails as the making did. */
int provision_add_grants(const struct provision *provision, struct plan *plan, struct err *err);
/* Where the run finds the reviewed folder; NULL if there is none. */
const char *provision_workspace(const struct provision *provision);

/* These two accept NULL, and are empty if nothing is under review. */
struct origin provision_origin(const struct provision *provision);
struct changeset *provision_changeset(const struct provision *provision);
