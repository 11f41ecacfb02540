/* What a run may do. One table of keys serves files, flags, JSON and the reference docs. */
#pragma once

#include "policy/amounts.h"
#include "policy/fields.h"
#include "policy/sources.h"

#define AUTO_POLICY CLEANUP(policy_release_at) struct policy *

/* A new policy from a profile; NULL is "standard". */
int policy_new(const char *profile, struct policy **out, struct err *err);
/* An unsealed copy. */
struct policy *policy_copy(const struct policy *policy);
struct policy *policy_hold(struct policy *policy);
void policy_release(struct policy *policy);
void policy_release_at(struct policy **policy);

/* Makes a sealed policy. Errors are -EINVAL, and name the file, line and key. */
int policy_load(const struct policy_sources *sources, struct policy **out, struct err *err);
/* Only the keys that the sources state, as a document for policy_tighten() elsewhere. */
int policy_stated(const struct policy_sources *sources, json_t **out, struct err *err);
int policy_apply_setting(struct policy *policy, const char *key, const char *value,
                         const char *base_dir, struct err *err);
/* Fills in the default audit sink, and sets the hash. */
int policy_seal(struct policy *policy, struct err *err);

/* snapshots.dir, or the usual folder. The caller frees it. */
char *policy_snapshots_dir(const struct policy *policy);

/* Makes a sealed policy from what a remote caller asks of `base`. -EPERM, naming the key, if that
 * would loosen anything or names a host path. A `profile` in it gives the tighter value of each
 * key. */
int policy_tighten(const struct policy *base, const json_t *document, struct policy **out,
                   struct err *err);

/* -EPERM, naming the key, if one of `asked`'s limits is above `base`'s. */
int policy_check_limits(const struct policy *base, const struct policy *asked, struct err *err);

/* Every key, in a form that policy_load() reads back, but for the proxy's credentials, which
 * are hidden. */
json_t *policy_to_json(const struct policy *policy);
/* The table of keys: [{key, type, standard, strict, coding, remote, about}]. */
json_t *policy_describe_keys(void);

bool policy_has_network(const struct policy *policy);
/* Is `tool` among network.package_indexes, or pip under network.allow_package_index? */
bool policy_has_index(const struct policy *policy, const char *tool);
