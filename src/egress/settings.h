/* The part of a policy that the proxy is told, in a memory file: arguments would show a password.
 */
#pragma once

#include "egress/rules.h"
#include "egress/secrets.h"

struct settings {
    struct strlist allow;
    struct strlist allow_private;
    uint64_t max_connections;
    uint64_t max_bytes;
    struct target upstream; /* the operator's proxy */
    char *upstream_fields;  /* what we add to requests for it; NULL if there is none */
    struct rules rules;
    struct secrets secrets;
    unsigned renewals;  /* of their values */
    struct bytes trust; /* a frame, from planner/trust.h */
};

/* Returns the file's descriptor, or a negative errno. */
int settings_write(const struct policy *policy, const struct strlist *allow,
                   const struct secrets *secrets, struct bytes trust, struct err *err);
int settings_read(int fd, struct settings *out, struct err *err);
/* The same for the secrets alone, once a value has changed. A confined proxy can read it. */
int settings_write_renewal(const struct secrets *secrets);
bool settings_renew(int fd, struct settings *settings);

/* Has it a secret or a rule, so that its requests must be read? */
bool settings_inspect(const struct settings *settings, const struct target *target);
