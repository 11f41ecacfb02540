#include "service/early_cancels.h"

#include "base/clock.h"
#include "base/mem.h"

#include <sodium.h>
#include <string.h>

#define EARLY_CANCELS 1024
#define EARLY_CANCEL_MS 60000

struct early_cancels {
    struct {
        uint64_t key;
        uint64_t until_ms;
    } entries[EARLY_CANCELS];
    size_t count;
};

/* A collision could only cancel a run of the same tenant, so the hash needs no secret. */
static uint64_t hash_key(const char *key)
{
    static const unsigned char seed[crypto_shorthash_KEYBYTES];
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key, strlen(key), seed);
    return hash;
}

void early_cancels_add(struct early_cancels **early, const char *key)
{
    if (!*early)
        *early = mem_alloc(sizeof **early);
    size_t slot = (*early)->count++ % EARLY_CANCELS;
    (*early)->entries[slot].key = hash_key(key);
    (*early)->entries[slot].until_ms = clock_ms() + EARLY_CANCEL_MS;
}

bool early_cancels_have(const struct early_cancels *early, const char *key)
{
    if (!key || !early)
        return false;
    uint64_t hash = hash_key(key), now = clock_ms();
    for (size_t i = 0; i < early->count && i < EARLY_CANCELS; i++)
        if (early->entries[i].key == hash && early->entries[i].until_ms > now)
            return true;
    return false;
}
