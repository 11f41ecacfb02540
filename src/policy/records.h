/* The keys whose entries have fields of their own: `secrets` and `network.rules`. */
#pragma once

#include "base/err.h"
#include "policy/fields.h"

/* What a KEY_RECORDS key does in place of a list. Errors do not name the key. */
struct record_type {
    const char *shape; /* for the reference */
    void (*clear)(struct policy *policy);
    /* `to` has `from`'s pointers, and gets copies in their place. */
    void (*unshare)(struct policy *to);
    /* Adds the entries of a whole value. */
    int (*add)(struct policy *policy, const json_t *value, const char *base_dir, struct err *err);
    json_t *(*get)(const struct policy *policy);
    /* Does the value name something of this host, as no remote caller may? Or NULL. */
    bool (*names_host)(const json_t *value);
    /* -EPERM if `asked` is looser. It may complete `asked` from `base`. */
    int (*tighten)(const struct policy *base, struct policy *asked, struct err *err);
};

/* One field of an entry: a list, or a single text, of words that `normalize` takes. */
struct record_field {
    const char *name;
    size_t offset; /* of a struct strlist, or with `single`, of a char * */
    char *(*normalize)(const char *text, const char *base_dir, struct err *err);
    bool single;
};

/* Each takes a table of fields that ends with a NULL name. */
int record_read(const struct record_field *fields, const json_t *map, const char *base_dir,
                void *record, struct err *err);
/* Fields that are empty are left out. */
json_t *record_write(const struct record_field *fields, const void *record);
void record_unshare(const struct record_field *fields, void *record);
void record_free(const struct record_field *fields, void *record);
