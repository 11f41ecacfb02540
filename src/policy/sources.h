/* Applies files, documents and settings to a policy, in two passes: the profile, then the rest. */
#pragma once

#include "policy/document.h"
#include "policy/fields.h"

/* Where a policy's owner may state it. Later wins: defaults, file, profile, document, settings,
 * overrides. The latest profile named is the one, and it is applied before any other key. */
struct policy_sources {
    const char *profile;
    const char *file;
    const json_t *document;         /* nested or dotted keys */
    const char *base_dir;           /* for relative paths outside `file`; NULL: the current one */
    const struct strlist *settings; /* KEY=VALUE or KEY+=ITEM, as --set has them */

    /* Two maps of policy keys in a larger file, such as a server's and one of its tenants'. They
     * are the document's own values, not copies, so that errors have their lines. */
    const struct document *config;
    const json_t *defaults;
    const json_t *overrides;
    const json_t *template; /* a third, which comes last */
    bool untimed; /* policy_load() gives no timeout, unless a file or a setting states one */
};

/* `stated` may be NULL; it gets the key_bit() of each key that any source states. */
int sources_apply(const struct policy_sources *sources, struct policy *policy, uint64_t *stated,
                  struct err *err);
/* Finds the profile that a remote document names, which the caller frees, or NULL. */
int sources_remote_profile(const json_t *document, char **profile, struct err *err);
/* Applies all its other keys. -EPERM for one that only the owner may state. */
int sources_apply_remote(struct policy *policy, const json_t *document, struct err *err);
