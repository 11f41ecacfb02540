/* The part of a policy that the proxy is told, in a memory file: arguments would show a password.
 */
#pragma once

#include "egress/target.h"
#include "policy/policy.h"

struct settings {
    struct strlist allow;
    struct strlist allow_private;
    uint64_t max_connections;
    uint64_t max_bytes;
    struct target upstream; /* the operator's proxy */
    char *upstream_fields;  /* what we add to requests for it; NULL if there is none */
};

/* Returns the file's descriptor, or a negative errno. */
int settings_write(const struct policy *policy, struct err *err);
int settings_read(int fd, struct settings *out, struct err *err);
