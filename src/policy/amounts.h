/* Sizes, times and counts, as people write them. */
#pragma once

#include "base/codec.h"
#include "base/err.h"

/* Values, as policies spell them. Zero passes here, and "unlimited" does not. Errors are -EINVAL.
 */
int policy_parse_size(const char *text, uint64_t *bytes, struct err *err);
int policy_parse_duration(const char *text, uint64_t *ms, struct err *err);
int policy_parse_count(const char *text, uint64_t *count, struct err *err);
int policy_parse_cpus(const char *text, uint64_t *millicpus, struct err *err);
/* A JSON string, number or boolean as the text that those take. NULL for anything else, and for a
 * string that holds a NUL. The caller frees it. */
char *policy_scalar_text(const json_t *value);
/* 1 for true, yes or on. */
int policy_parse_switch(const char *text, uint64_t *number, struct err *err);
