#include "audit/tally.h"

#include <sodium.h>
#include <string.h>

/* The rows that a key may take. */
#define WAYS 16

struct tally {
    char *rows;
    size_t row_size;
    size_t row_count;
    bool pushed_out;
    unsigned char secret[crypto_shorthash_KEYBYTES]; /* so that nobody can choose keys that crowd */
};

struct tally *tally_new(size_t row_count, size_t row_size)
{
    struct tally *tally = mem_alloc(sizeof *tally);
    *tally = (struct tally){mem_alloc(row_count * row_size), row_size, row_count};
    crypto_shorthash_keygen(tally->secret);
    return tally;
}

void tally_free(struct tally *tally)
{
    free(tally->rows);
    free(tally);
}

const void *tally_row(const struct tally *tally, size_t index)
{
    return tally->rows + index * tally->row_size;
}

bool tally_has_pushed_out(const struct tally *tally)
{
    return tally->pushed_out;
}

static uint64_t hash_parts(const struct tally *tally, const struct bytes *parts, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t part = 0;
        if (parts[i].len)
            crypto_shorthash((unsigned char *)&part, (const unsigned char *)parts[i].data,
                             parts[i].len, tally->secret);
        hash = hash * 31 + part;
    }
    return hash;
}

void *tally_find(struct tally *tally, const struct bytes *key_parts, size_t count)
{
    uint64_t hash = hash_parts(tally, key_parts, count);
    char *set = tally->rows + hash % (tally->row_count / WAYS) * WAYS * tally->row_size;
    struct tally_row *lightest = (struct tally_row *)set;
    /* A set fills from its start, and no row is ever emptied. */
    for (size_t i = 0; i < WAYS && lightest->weight; i++) {
        struct tally_row *row = (struct tally_row *)(set + i * tally->row_size);
        if (row->weight && row->hash == hash)
            return row;
        if (row->weight < lightest->weight)
            lightest = row;
    }
    tally->pushed_out |= lightest->weight > 0;
    memset(lightest, 0, tally->row_size);
    lightest->hash = hash;
    return lightest;
}
