/* What `fumehood serve --config` reads: the server's own keys, policy defaults, and tenants. */
#pragma once

#include "service/config_values.h"

#define CONFIG_TENANT_NAME_MAX 64

/* `path` may be NULL. `flags` is what the command line says about policies. */
int config_load(const char *path, const struct policy_sources *flags, struct config *out,
                struct err *err);
int config_from_document(struct document *document, const struct policy_sources *flags,
                         struct config *out, struct err *err);
/* The same for one who only looks at it, and may have no right to the keys that it names. */
int config_inspect(struct document *document, const struct policy_sources *flags,
                   struct config *out, struct err *err);
/* For a client's own engine, which queues rather than refuses, and waits as long as it takes. */
void config_private(struct config *out);
/* The same for one user, whose requests all go by `policy`. */
void config_for_owner(struct policy *policy, struct config *out);
void config_free(struct config *config);

bool config_is_tenant_name(const char *name);
