#include "guest/native/image/shared_maps.h"

#include "guest/native/descriptors_remake.h"
#include "guest/native/memory_map.h"
#include "guest/native/moves.h"
#include "guest/native/semaphores.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#define TABLE_MAX (4 * MIB)

struct shared_map {
    struct mapping mapping;
    bool has_path;
};

static void note(void *context, const struct mapping *mapping)
{
    struct shared_maps *maps = context;
    if (!mapping->is_shared || memory_map_is_vdso_data(mapping))
        return;
    struct shared_map map = {*mapping, memory_map_has_path(mapping)};
    map.mapping.name = raw_keep(&maps->paths, mapping->name, strlen(mapping->name)).data;
    buf_add(&maps->table, &map, sizeof map);
}

int shared_maps_note(struct shared_maps *maps, struct err *err)
{
    *maps = (struct shared_maps){raw_buf(TABLE_MAX), raw_buf(TABLE_MAX)};
    int rc = memory_map_each(false, note, maps);
    if (rc == 0 && (maps->table.overflowed || maps->paths.overflowed))
        rc = -ENOMEM;
    return rc < 0 ? raw_fail(err, rc, "the interpreter's shared memory can't be listed") : 0;
}

/* Returns a descriptor of what is to lie behind it, and sets where in that. */
static int open_backing(const struct shared_map *map, const struct descriptors *all,
                        const struct frame *request, uint64_t *offset)
{
    char buffer[PATH_MAX];
    const struct mapping *mapping = &map->mapping;
    *offset = mapping->offset;
    if (map->has_path)
        return raw_open(moves_follow(request, mapping->name, buffer),
                        mapping->protection & PROT_WRITE ? O_RDWR : O_RDONLY);
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++)
        if (one->kind == DESCRIPTOR_UNNAMED && one->inode == mapping->inode &&
            strcmp(one->name.data, mapping->name) == 0)
            return (int)raw(SYS_dup, one->fd);
    struct bytes contents = {(const char *)mapping->start, mapping->end - mapping->start};
    *offset = 0;
    raw(SYS_mprotect, contents.data, contents.len, PROT_READ);
    return descriptors_make_unnamed(request, "shared_memory",
                                    semaphores_is_one(mapping) ? SEMAPHORE_PREFIX : "", contents);
}

int shared_maps_restore(struct shared_maps *maps, const struct descriptors *descriptors,
                        const struct frame *request, struct err *err)
{
    const struct shared_map *map = (const struct shared_map *)maps->table.data;
    for (size_t left = maps->table.len / sizeof *map; left; left--, map++) {
        const struct mapping *mapping = &map->mapping;
        uint64_t offset;
        AUTO_RAW_FD fd = open_backing(map, descriptors, request, &offset);
        long rc = fd < 0 ? fd
                         : raw(SYS_mmap, mapping->start, mapping->end - mapping->start,
                               mapping->protection, MAP_SHARED | MAP_FIXED, fd, offset);
        if (rc < 0)
            return raw_fail(err, rc,
                            "%.250s, which the interpreter had mapped, can't be mapped again",
                            mapping->name);
    }
    raw_buf_free(&maps->table);
    raw_buf_free(&maps->paths);
    return 0;
}
