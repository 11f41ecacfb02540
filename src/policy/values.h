/* A key's field, to and from JSON. Any scalar may come as text, as it does from YAML and flags. */
#pragma once

#include "policy/keys.h"

/* Errors do not name the key. */
int key_set(const struct key *key, struct policy *policy, const json_t *value, const char *base_dir,
            struct err *err);
int key_append(const struct key *key, struct policy *policy, const json_t *item,
               const char *base_dir, struct err *err);
json_t *key_get(const struct key *key, const struct policy *policy);
/* The value of any key that holds no text. */
uint64_t key_number(const struct key *key, const struct policy *policy);
void key_set_number(const struct key *key, struct policy *policy, uint64_t number);

/* Sets the keys that profiles have a say in. `profile` is a normal name. */
void keys_apply_profile(struct policy *policy, const char *profile);
/* Sets the others. */
void keys_apply_defaults(struct policy *policy);
