/* The key `secrets`. A policy says where each value comes from, and never holds one. */
#pragma once

#include "policy/records.h"

extern const struct record_type secrets_type;

const struct secret_spec *secrets_find(const struct policy *policy, const char *name);
/* Is it a secret's own variable, or the one that its value comes from? */
bool secrets_use_variable(const struct policy *policy, const char *name);
/* Gives each secret that names no source the variable of its own name, and notes their files. */
void secrets_seal(struct policy *policy);
/* Keeps the files and variables of `owner`'s secrets from the runs of `policy`. */
void secrets_keep_from(struct policy *policy, const struct policy *owner);
