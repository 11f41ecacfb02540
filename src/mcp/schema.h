/* The tools as a model sees them. Their schemas, in assets/tools.json, also check arguments. */
#pragma once

#include "base/codec.h"
#include "policy/policy.h"

json_t *mcp_schema_load(void);
/* The tools, with the policy in their descriptions. */
json_t *mcp_schema_describe(const json_t *tools, const struct policy *policy);
int mcp_schema_check(const json_t *tools, const char *tool, const json_t *arguments,
                     struct err *err);
/* A string argument; NULL if it is absent, null or empty. */
const char *mcp_argument(const json_t *arguments, const char *name);
