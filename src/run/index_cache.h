/* The indexes of large folders, which a warm engine keeps from one run to the next. Any thread may
 * call; only what adds or frees an index is slow. */
#pragma once

#include "run/folder_index.h"

struct index_cache;

struct index_cache *index_cache_new(void);
/* Nothing may be held. Accepts NULL. */
void index_cache_free(struct index_cache *cache);

/* Holds the index of that folder, or returns NULL. */
struct folder_index *index_cache_find(struct index_cache *cache, int top);
/* The same, but makes one in place of the least recently used. NULL if all are held. */
struct folder_index *index_cache_add(struct index_cache *cache, int top);
void index_cache_release(struct index_cache *cache, const struct folder_index *index);

bool index_cache_is_empty(struct index_cache *cache);
/* Frees those that nobody has held for that long. */
void index_cache_expire(struct index_cache *cache, uint64_t idle_ms);
