#include "guest/native/semaphores.h"

#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#define NOTED_MAX (4 * MIB)

struct semaphore {
    void *address;
    char value[sizeof(sem_t)];
};

/* sem_open() maps a file of that name, which multiprocessing deletes at once. */
bool semaphores_is_one(const struct mapping *mapping)
{
    return strstr(mapping->name, "/" SEMAPHORE_PREFIX);
}

static void note(void *context, const struct mapping *mapping)
{
    if (!mapping->is_shared || !(mapping->protection & PROT_WRITE) || !semaphores_is_one(mapping) ||
        memory_map_has_path(mapping) || !raw_is_readable((void *)mapping->start))
        return;
    struct semaphore semaphore = {(void *)mapping->start};
    memcpy(semaphore.value, semaphore.address, sizeof semaphore.value);
    buf_add(context, &semaphore, sizeof semaphore);
}

struct buf semaphores_note(void)
{
    struct buf noted = raw_buf(NOTED_MAX);
    memory_map_each(false, note, &noted);
    return noted;
}

void semaphores_rewind(const struct buf *noted)
{
    const struct semaphore *semaphores = (const struct semaphore *)noted->data;
    for (size_t i = 0; i < noted->len / sizeof *semaphores; i++)
        memcpy(semaphores[i].address, semaphores[i].value, sizeof semaphores[i].value);
}
