/* multiprocessing's locks lie in shared memory, so a mark would find them as the undone step left
 * them, and not as its own threads did. Where no other process has them, they are put back. */
#pragma once

#include "guest/native/memory_map.h"

#define SEMAPHORE_PREFIX "sem."

bool semaphores_is_one(const struct mapping *mapping);

/* With threads stopped. Free it with raw_buf_free(). */
struct buf semaphores_note(void);
void semaphores_rewind(const struct buf *noted);
