/* The server's own keys in a config file: their names, and what each may hold. */
#pragma once

#include "service/config_values.h"

/* Reads them, and moves them from the document to `ours`, which leaves it the policy defaults.
 * `tenants` is moved unread. */
int config_keys_take(struct document *document, struct config *config, json_t *ours,
                     struct err *err);
/* All but its policy and templates. */
int config_keys_read_tenant(const struct document *document, json_t *map,
                            struct tenant_config *tenant, struct err *err);
