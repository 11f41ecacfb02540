#include "run/index_cache.h"

#include "base/clock.h"
#include "base/mem.h"

#include <pthread.h>

/* Each takes one of the user's inotify instances, of which there are often 128. */
#define SLOTS 8

struct slot {
    struct folder_index *index; /* or NULL */
    /* Should these come to mean another folder, the index's watch has told it so. */
    dev_t device;
    ino_t inode;
    unsigned holders;
    uint64_t used_ms;
};

struct index_cache {
    pthread_mutex_t lock; /* never held for long */
    struct slot slots[SLOTS];
};

struct index_cache *index_cache_new(void)
{
    struct index_cache *cache = mem_alloc(sizeof *cache);
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void index_cache_free(struct index_cache *cache)
{
    if (!cache)
        return;
    index_cache_expire(cache, 0);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static struct slot *find_slot(struct index_cache *cache, const struct stat *folder)
{
    for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++)
        if (slot->index && slot->device == folder->st_dev && slot->inode == folder->st_ino)
            return slot;
    return NULL;
}

static struct slot *find_stalest(struct index_cache *cache)
{
    struct slot *stalest = NULL;
    for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++)
        if (!slot->holders && (!stalest || slot->used_ms < stalest->used_ms))
            stalest = slot;
    return stalest;
}

static struct folder_index *hold(struct index_cache *cache, int top, bool add)
{
    struct stat folder;
    if (fstat(top, &folder) < 0)
        return NULL;
    struct folder_index *index = NULL, *evicted = NULL;
    pthread_mutex_lock(&cache->lock);
    struct slot *slot = find_slot(cache, &folder);
    if (!slot && add && (slot = find_stalest(cache))) {
        evicted = slot->index;
        *slot = (struct slot){folder_index_new(FOLDER_INDEX_WATCHED), folder.st_dev, folder.st_ino};
    }
    if (slot) {
        slot->holders++;
        index = slot->index;
    }
    pthread_mutex_unlock(&cache->lock);
    folder_index_free(evicted);
    return index;
}

struct folder_index *index_cache_find(struct index_cache *cache, int top)
{
    return index_cache_is_empty(cache) ? NULL : hold(cache, top, false);
}

struct folder_index *index_cache_add(struct index_cache *cache, int top)
{
    return hold(cache, top, true);
}

void index_cache_release(struct index_cache *cache, const struct folder_index *index)
{
    pthread_mutex_lock(&cache->lock);
    for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++) {
        if (slot->index == index) {
            slot->holders--;
            slot->used_ms = clock_ms();
        }
    }
    pthread_mutex_unlock(&cache->lock);
}

bool index_cache_is_empty(struct index_cache *cache)
{
    bool empty = true;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < SLOTS; i++)
        empty &= !cache->slots[i].index;
    pthread_mutex_unlock(&cache->lock);
    return empty;
}

void index_cache_expire(struct index_cache *cache, uint64_t idle_ms)
{
    for (struct slot *slot = cache->slots; slot < cache->slots + SLOTS; slot++) {
        struct slot expired = {0};
        pthread_mutex_lock(&cache->lock);
        if (!slot->holders && clock_ms() - slot->used_ms >= idle_ms) {
            expired = *slot;
            *slot = (struct slot){0};
        }
        pthread_mutex_unlock(&cache->lock);
        folder_index_free(expired.index);
    }
}
