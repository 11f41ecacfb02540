/* Changes a configuration file, and leaves every byte that it need not touch. */
#pragma once

#include "base/err.h"

/* Adds a tenant with one token's hash, whole or not at all. Fails if the file has that tenant, or
 * would not be a valid configuration afterwards. `name` has passed config_is_tenant_name(). */
int config_add_tenant(const char *path, const char *name, const char *hash, struct err *err);
