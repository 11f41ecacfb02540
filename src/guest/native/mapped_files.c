#include "guest/native/mapped_files.h"

#include "base/text.h"
#include "guest/native/semaphores.h"

#include <sys/mman.h>

struct rewinding {
    const struct descriptors *all;
    bool leaves_memory;
};

/* True if the mapping is now of the file that the descriptor has open. */
static bool follow(const struct mapping *mapping, const struct descriptor *one)
{
    struct stat now = {0};
    bool is_anonymous = text_starts(mapping->name, "/dev/zero");
    if (is_anonymous || !S_ISREG(one->mode) || one->inode != mapping->inode ||
        raw(SYS_fstat, one->fd, &now) < 0)
        return false;
    return now.st_ino == one->inode ||
           raw(SYS_mmap, mapping->start, mapping->end - mapping->start, mapping->protection,
               MAP_SHARED | MAP_FIXED, one->fd, mapping->offset) >= 0;
}

static void rewind_one(void *context, const struct mapping *mapping)
{
    struct rewinding *rewinding = context;
    if (!mapping->is_shared || semaphores_is_one(mapping))
        return;
    for (size_t i = 0; i < rewinding->all->count; i++)
        if (follow(mapping, &rewinding->all->items[i]))
            return;
    rewinding->leaves_memory |= mapping->protection & PROT_WRITE && !memory_map_has_path(mapping);
}

void mapped_files_rewind(const struct descriptors *all, struct buf *answer)
{
    struct rewinding rewinding = {all};
    memory_map_each(false, rewind_one, &rewinding);
    if (rewinding.leaves_memory)
        frame_add_text(answer, "warning",
                       "changes to shared memory, such as that of mmap.mmap(-1), are not undone");
}
