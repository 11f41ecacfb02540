/* The table of keys. Private to this folder. */
#pragma once

#include "policy/fields.h"
#include "policy/names.h"
#include "policy/records.h"

/* With the type of the field in struct policy. */
enum key_type {
    KEY_SIZE,     /* uint64_t, or UNLIMITED */
    KEY_DURATION, /* likewise */
    KEY_COUNT,    /* likewise */
    KEY_CPUS,     /* likewise, in thousandths */
    KEY_SWITCH,   /* bool */
    KEY_CHOICE,   /* an enum */
    KEY_TEXT,     /* char *, or NULL */
    KEY_LIST,     /* struct strlist */
    KEY_LAYERS,   /* unsigned, a bit for each layer */
    KEY_MAP,      /* struct strlist of NAME=VALUE */
    KEY_RECORDS,  /* whatever its record_type keeps */
};

/* What a remote request may do to a key. */
enum key_order {
    ORDER_OWNER, /* nothing */
    ORDER_LOWER,
    ORDER_HIGHER,
    ORDER_FEWER,
    ORDER_MORE,
    ORDER_EMPTY, /* it may not name a host path, not even one that it has */
    ORDER_HOSTS,
    ORDER_COMMANDS,
    ORDER_PRELOAD,
    ORDER_LEVEL,
    ORDER_PROFILE,
    ORDER_RECORDS,
};

struct key {
    const char *name;
    enum key_type type;
    size_t offset;
    enum key_order order;
    const char *standard; /* as --set would spell it; NULL leaves the field zero */
    const char *strict;   /* NULL: a remote request's profile has no say in this key */
    const char *about;

    key_normalizer *normalize;  /* KEY_TEXT and KEY_LIST */
    const char *const *choices; /* KEY_CHOICE and KEY_LAYERS */
    size_t choice_count;
    const char *word; /* stands instead of a KEY_LIST, and sets the bool at `word_offset` */
    size_t word_offset;
    const char *coding; /* NULL: as standard */
    bool is_ordered;    /* a KEY_LIST in which a later entry can undo an earlier one */
    const struct record_type *records;
};

/* Ends with a NULL name. There are at most 64, so a set of keys is one word. */
extern const struct key policy_keys[];

static inline uint64_t key_bit(const struct key *key)
{
    return (uint64_t)1 << (key - policy_keys);
}

static inline void *key_field(const struct key *key, const struct policy *policy)
{
    return (char *)policy + key->offset;
}

static inline bool *key_word(const struct key *key, const struct policy *policy)
{
    return (bool *)((char *)policy + key->word_offset);
}
