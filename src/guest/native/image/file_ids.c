#include "guest/native/image/file_ids.h"

#include "guest/native/memory_map.h"
#include "guest/native/moves.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#define SQLITE_MAGIC "SQLite format 3"
/* The loader's record of a library is longer than the part that <link.h> shows. */
#define LIBRARY_RECORD_MAX 1400

/* How SQLite's record of an open file, its unixFile, has begun since 2010. */
struct sqlite_file {
    const void *methods;
    const void *file_system;
    struct file_id *id;
    int fd;
};

/* Where that record has the library's id; 0 until it is known. */
static size_t library_id_offset;

struct search {
    struct file_ids *ids;
    const struct descriptor *databases[FILE_IDS_MAX];
    size_t count;
    uintptr_t lowest; /* of the mapping */
};

/* One that has had nothing written yet is empty. */
static bool may_be_database(const struct descriptor *one)
{
    char head[sizeof SQLITE_MAGIC] = "";
    if (one->kind != DESCRIPTOR_NAMED || !S_ISREG(one->mode) ||
        (one->flags & O_ACCMODE) == O_WRONLY)
        return false;
    return raw(SYS_pread64, one->fd, head, sizeof head, 0) == 0 ||
           memcmp(head, SQLITE_MAGIC, sizeof head) == 0;
}

static bool is_pointer(const void *word)
{
    uintptr_t address = (uintptr_t)word;
    return address > 64 * KIB && !(address >> 48) && !(address % sizeof word);
}

/* Data may look like a file's numbers by chance, but not like a pointer to them as well. */
static bool is_record_of(const struct sqlite_file *file, const struct descriptor *one)
{
    return file->fd == one->fd && is_pointer(file->methods) && is_pointer(file->file_system) &&
           raw_is_readable(&file->id->device) && raw_is_readable(&file->id->inode) &&
           file->id->device == one->device && file->id->inode == one->inode;
}

static void search_page(void *context, uintptr_t page)
{
    struct search *search = context;
    struct file_ids *ids = search->ids;
    unsigned highest_fd = (unsigned)search->databases[search->count - 1]->fd;
    uintptr_t start = page == search->lowest ? page : page - offsetof(struct sqlite_file, fd);
    uintptr_t end = page + raw_page_size() - offsetof(struct sqlite_file, fd);
    for (uintptr_t at = start; at < end; at += sizeof(void *)) {
        const struct sqlite_file *file = (const struct sqlite_file *)at;
        if ((unsigned)file->fd - 1 >= highest_fd || !is_pointer(file->id))
            continue;
        for (size_t i = 0; i < search->count && ids->count < FILE_IDS_MAX; i++) {
            if (is_record_of(file, search->databases[i])) {
                ids->databases[ids->count].id = file->id;
                ids->databases[ids->count++].fd = file->fd;
            }
        }
    }
}

static void search_mapping(void *context, const struct mapping *mapping)
{
    struct search *search = context;
    search->lowest = mapping->start;
    if (mapping->protection == (PROT_READ | PROT_WRITE) && !mapping->is_shared)
        memory_map_each_page(mapping, search_page, search);
}

static struct file_id id_of(const struct stat *info)
{
    return (struct file_id){info->st_dev, info->st_ino};
}

static void find_library_id(const struct link_map *library)
{
    struct stat info = {0};
    if (library->l_name[0] != '/' || raw_stat(library->l_name, &info) < 0 ||
        !raw_is_readable((const char *)library + LIBRARY_RECORD_MAX))
        return;
    struct file_id id = id_of(&info);
    const char *found = memmem(library, LIBRARY_RECORD_MAX, &id, sizeof id);
    if (found)
        library_id_offset = (size_t)(found - (const char *)library);
}

void file_ids_find(struct file_ids *ids, const struct descriptors *descriptors)
{
    struct search search = {ids};
    ids->count = 0;
    for (size_t i = 0; i < descriptors->count && search.count < FILE_IDS_MAX; i++)
        if (may_be_database(&descriptors->items[i]))
            search.databases[search.count++] = &descriptors->items[i];
    if (search.count)
        memory_map_each(true, search_mapping, &search);
    for (struct link_map *one = _r_debug.r_map; one && !library_id_offset; one = one->l_next)
        find_library_id(one);
}

void file_ids_renew(const struct file_ids *ids, const struct frame *request)
{
    char buffer[PATH_MAX];
    struct stat info = {0};
    for (size_t i = 0; i < ids->count; i++)
        if (raw(SYS_fstat, ids->databases[i].fd, &info) == 0)
            *ids->databases[i].id = id_of(&info);
    for (struct link_map *one = _r_debug.r_map; one && library_id_offset; one = one->l_next) {
        struct file_id *id = (struct file_id *)((char *)one + library_id_offset);
        if (!id->inode)
            continue;
        bool is_found = raw_stat(moves_follow(request, one->l_name, buffer), &info) == 0;
        struct file_id now = is_found ? id_of(&info) : (struct file_id){0};
        if (memcmp(id, &now, sizeof now) != 0) /* or its page would be copied for nothing */
            *id = now;
    }
}
