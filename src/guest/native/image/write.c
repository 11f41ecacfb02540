#include "guest/native/image/write.h"

#include "guest/native/memory_map.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Zeros up to this size are stored, since each run is a mapping for every restore to make. */
#define GAP_MAX (128 * KIB)
#define STACK_ROOM_MAX (256 * MIB)
#define STACK_GUARD MIB
#define VDSO_MAX MIB

struct draft {
    const struct image_order *order;
    struct image_header header;
    struct buf regions, runs, files, paths;
    struct buf vdso; /* the copy that is stored */
    uintptr_t last_end;
    struct image_region region; /* the one in the making */
    struct image_run *run;      /* its last, or NULL */
};

static void note_vdso(void *context, const struct mapping *mapping)
{
    struct image_vdso *vdso = context;
    if (memory_map_is_vdso(mapping))
        *vdso = (struct image_vdso){mapping->start, mapping->end - mapping->start};
}

void image_find_vdso(struct image_vdso *vdso)
{
    *vdso = (struct image_vdso){0};
    memory_map_each(false, note_vdso, vdso);
    void *library = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; library && i < IMAGE_VDSO_CALLS_MAX && machine_vdso_calls[i].name; i++)
        vdso->calls[i] =
            (uintptr_t)dlvsym(library, machine_vdso_calls[i].name, machine_vdso_calls[i].version);
    dlerror();
}

/* Returns its number among the files, or a negative errno. */
static int add_file(struct draft *draft, const char *path)
{
    const struct image_file *files = (const struct image_file *)draft->files.data;
    int count = (int)(draft->files.len / sizeof *files);
    for (int i = count - 1; i >= 0; i--)
        if (strcmp(draft->paths.data + files[i].path, path) == 0)
            return i;
    struct image_file file;
    int rc = image_describe_file(path, &file);
    file.path = (uint32_t)draft->paths.len;
    if (rc == 0 && (rc = buf_add(&draft->paths, path, strlen(path) + 1)) == 0)
        rc = buf_add(&draft->files, &file, sizeof file);
    return rc < 0 ? rc : count;
}

static void add_page(void *context, uintptr_t page)
{
    struct draft *draft = context;
    if (!draft->run || page - draft->run->end > GAP_MAX) {
        if (buf_add(&draft->runs, &(struct image_run){page}, sizeof *draft->run) < 0)
            return;
        draft->run = (struct image_run *)(draft->runs.data + draft->runs.len) - 1;
        draft->region.run_count++;
    }
    draft->run->end = page + raw_page_size();
}

static void add_pages(struct draft *draft, const struct mapping *mapping)
{
    if (!(mapping->protection & PROT_READ))
        raw(SYS_mprotect, mapping->start, mapping->end - mapping->start, PROT_READ);
    memory_map_each_page(mapping, add_page, draft);
}

/* For a kernel with another vDSO, under which the old one's functions could not tell the time. */
static void add_vdso(struct draft *draft, const struct mapping *mapping)
{
    size_t len = mapping->end - mapping->start;
    if (buf_add(&draft->vdso, (void *)mapping->start, len) < 0)
        return;
    draft->header.vdso_checksum = image_checksum(draft->vdso.data, len);
    for (size_t i = 0; i < IMAGE_VDSO_CALLS_MAX; i++) {
        uintptr_t at = draft->order->vdso->calls[i] - mapping->start;
        if (at < len - MACHINE_STUB_MAX)
            machine_write_stub(draft->vdso.data + at, machine_vdso_calls[i].number);
    }
    for (uintptr_t page = mapping->start; page < mapping->end; page += raw_page_size())
        add_page(draft, page);
}

/* The restored stack is made as large as it may grow, or new mappings could land in its way. */
static uintptr_t lowest_stack(const struct draft *draft, const struct mapping *stack)
{
    struct rlimit limit = {0};
    raw(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    uint64_t room = limit.rlim_cur < STACK_ROOM_MAX ? limit.rlim_cur : STACK_ROOM_MAX;
    uintptr_t lowest = image_round_to_page(stack->end - room);
    if (lowest < draft->last_end + STACK_GUARD)
        lowest = draft->last_end + STACK_GUARD;
    return lowest < stack->start ? lowest : stack->start;
}

static bool is_our_file(const struct draft *draft, const char *path)
{
    struct bytes own = frame_get(draft->order->details, "own");
    return own.len && strncmp(path, own.data, own.len) == 0 && path[own.len] == '/';
}

/* True if a restore can map the file itself. */
static bool refer_to_file(struct draft *draft, const struct mapping *mapping)
{
    if (mapping->has_own_pages || is_our_file(draft, mapping->name) ||
        !memory_map_has_path(mapping))
        return false;
    int file = add_file(draft, mapping->name);
    if (file >= 0) {
        draft->region.flags |= IMAGE_FILE;
        draft->region.file = (uint32_t)file;
        draft->region.file_offset = mapping->offset;
    }
    return file >= 0;
}

static void fill_region(struct draft *draft, const struct mapping *mapping)
{
    struct image_region *region = &draft->region;
    bool is_restored =
        mapping->inode && mapping->inode == draft->order->image_inode && !mapping->is_shared;
    if (memory_map_is_vdso(mapping)) {
        region->flags |= IMAGE_VDSO;
        add_vdso(draft, mapping);
    } else if (memory_map_is_vdso_data(mapping)) {
        region->flags |= IMAGE_VDSO_DATA;
    } else if (mapping->is_shared) { /* the image's own code maps these again */
        if (!memory_map_has_path(mapping))
            add_pages(draft, mapping);
    } else if (!mapping->inode || is_restored) {
        if (!mapping->inode || mapping->protection != PROT_READ)
            region->flags |= IMAGE_ANONYMOUS;
        add_pages(draft, mapping);
    } else if (!refer_to_file(draft, mapping) && (mapping->protection || mapping->has_own_pages)) {
        add_pages(draft, mapping);
    }
}

static void add_region(void *context, const struct mapping *mapping)
{
    struct draft *draft = context;
    if (mapping->is_scratch || !memory_map_is_ours(mapping))
        return;
    draft->run = NULL;
    draft->region =
        (struct image_region){mapping->grows_down ? lowest_stack(draft, mapping) : mapping->start,
                              mapping->end, .protection = (uint32_t)mapping->protection,
                              .flags = (mapping->grows_down ? IMAGE_STACK : 0) |
                                       (mapping->is_wiped_on_fork ? IMAGE_WIPE_ON_FORK : 0)};
    if ((uintptr_t)madvise - mapping->start < mapping->end - mapping->start)
        draft->region.flags |= IMAGE_C_LIBRARY;
    fill_region(draft, mapping);
    buf_add(&draft->regions, &draft->region, sizeof draft->region);
    draft->last_end = mapping->end;
}

static void add_needed_files(struct draft *draft)
{
    char path[PATH_MAX];
    struct bytes pairs = draft->order->details->pairs, key, value;
    while (frame_next(&pairs, &key, &value)) {
        snprintf(path, sizeof path, "%.*s", (int)value.len, value.data);
        if (bytes_equal(key, "need"))
            add_file(draft, path);
    }
}

/* The header and the tables, up to a page boundary. */
static void join_tables(struct draft *draft, struct buf *tables)
{
    struct bytes notes = frame_get(draft->order->details, "notes");
    struct image_header *header = &draft->header;
    const struct image_run *runs = (const struct image_run *)draft->runs.data;
    header->region_count = (uint32_t)(draft->regions.len / sizeof(struct image_region));
    header->run_count = (uint32_t)(draft->runs.len / sizeof *runs);
    header->file_count = (uint32_t)(draft->files.len / sizeof(struct image_file));
    header->paths_len = (uint32_t)draft->paths.len;
    header->notes_len = (uint32_t)notes.len;
    size_t len = image_tables_len(header), padding = image_round_to_page(len) - len;
    header->size = len + padding;
    for (size_t i = 0; i < header->run_count; i++)
        header->size += runs[i].end - runs[i].start;

    buf_add(tables, header, sizeof *header);
    const struct buf *parts[] = {&draft->regions, &draft->runs, &draft->files, &draft->paths};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buf_add(tables, parts[i]->data, parts[i]->len);
        tables->overflowed |= parts[i]->overflowed;
    }
    buf_add(tables, notes.data, notes.len);
    if (buf_reserve(tables, padding) && !tables->overflowed) {
        ((struct image_header *)tables->data)->checksum = image_tables_checksum(tables->data, len);
        buf_commit(tables, padding);
    }
}

/* A gap within a run may hold a guard page, which is stored as zeros. */
static int write_run(const struct draft *draft, const struct image_run *run)
{
    static const char zeros[256];
    int fd = draft->order->fd;
    if (run->start == draft->order->vdso->start)
        return raw_write_all(fd, draft->vdso.data, draft->vdso.len);
    for (uintptr_t at = run->start; at < run->end;) {
        long count = raw(SYS_write, fd, at, run->end - at);
        if (count == -EFAULT)
            count = raw(SYS_write, fd, zeros, sizeof zeros);
        if (count < 0)
            return (int)count;
        at += (uintptr_t)count;
    }
    return 0;
}

/* The process ends after this, so nothing is freed. */
int image_write(const struct image_order *order, struct err *err)
{
    struct draft draft = {
        order,
        {IMAGE_MAGIC, IMAGE_VERSION, machine_number, .page_size = (uint32_t)raw_page_size(),
         .entry = (uintptr_t)order->entry, .thread_pointer = machine_thread_pointer()},
        raw_scratch_buf(IMAGE_TABLES_MAX / 8),
        raw_scratch_buf(IMAGE_TABLES_MAX / 8),
        raw_scratch_buf(IMAGE_TABLES_MAX / 32),
        raw_scratch_buf(IMAGE_TABLES_MAX / 8),
        raw_scratch_buf(VDSO_MAX),
    };
    struct buf tables = raw_scratch_buf(IMAGE_TABLES_MAX);
    machine_describe(draft.header.processor);
    int rc = memory_map_each(true, add_region, &draft);
    if (rc < 0)
        return raw_fail(err, rc, "the interpreter's memory can't be listed");
    add_needed_files(&draft);
    join_tables(&draft, &tables);
    if (tables.overflowed || draft.vdso.overflowed)
        return err_set(err, -ENOMEM, "there is no room to list the interpreter's memory");
    rc = raw_write_all(order->fd, tables.data, tables.len);
    for (size_t i = 0; rc == 0 && i < draft.header.run_count; i++)
        rc = write_run(&draft, (const struct image_run *)draft.runs.data + i);
    return rc < 0 ? raw_fail(err, rc, "the image can't be written") : 0;
}
