/* What one box needs of the host's folders, and can't be built ahead with: the names to hide as they
 * are now, and a change set of its own. */
#pragma once

#include "changeset/changeset.h"
#include "planner/host_folders.h"

struct provision;

/* `tenant` may be NULL. It borrows nothing. */
struct provision *provision_new(const struct host_folders *folders, const char *tenant,
                                const struct plan_settings *settings);
/* These two take a struct provision, and belong on a worker. */
void provision_make(void *provision);
void provision_free(void *provision);

/* Once it has been made: adds its grants to a box's plan, or fails as the making did. */
int provision_add_grants(const struct provision *provision, struct plan *plan, struct err *err);
/* Where the run finds the reviewed folder; NULL if there is none. */
const char *provision_workspace(const struct provision *provision);
/* The host's real paths of all that is hidden. */
const struct strlist *provision_hidden(const struct provision *provision);
/* NULL if nothing is under review. */
struct changeset *provision_changeset(const struct provision *provision);
