#include "guest/native/memory_map.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define PAGES_AT_ONCE 4096
#define PAGES_AHEAD 8

struct reading {
    bool with_details;
    void (*take)(void *context, const struct mapping *mapping);
    void *context;
    struct mapping mapping;
    char name[PATH_MAX];
};

/* "START-END rwxp OFFSET MAJOR:MINOR INODE NAME" */
static void read_heading(struct reading *reading, const char *line)
{
    char *at;
    struct mapping *mapping = &reading->mapping;
    *mapping = (struct mapping){strtoull(line, &at, 16), .name = reading->name};
    mapping->end = strtoull(at + 1, &at, 16);
    mapping->protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                          (at[3] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = at[4] == 's';
    mapping->offset = strtoull(at + 5, &at, 16);
    mapping->inode = strtoull(strchr(at + 1, ' '), &at, 10);
    snprintf(reading->name, sizeof reading->name, "%s", at + strspn(at, " "));
}

static void read_line(void *context, const char *line)
{
    struct reading *reading = context;
    struct mapping *mapping = &reading->mapping;
    bool is_heading = line[0] < 'A' || line[0] > 'Z', is_last = text_starts(line, "VmFlags:");
    if (is_heading) {
        read_heading(reading, line);
    } else if (is_last) {
        mapping->grows_down = strstr(line, " gd");
        mapping->is_wiped_on_fork = strstr(line, " wf");
        mapping->is_scratch = strstr(line, " dc");
    } else {
        mapping->has_swapped_pages |= raw_field(line, "Swap:", 10) > 0;
        mapping->has_own_pages |= mapping->has_swapped_pages || raw_field(line, "Anonymous:", 10);
    }
    if (reading->with_details ? is_last : is_heading)
        reading->take(reading->context, mapping);
}

int memory_map_each(bool with_details, void (*take)(void *context, const struct mapping *mapping),
                    void *context)
{
    struct reading reading = {with_details, take, context};
    return raw_each_line(with_details ? "/proc/self/smaps" : "/proc/self/maps", read_line,
                         &reading);
}

static bool is_blank(uintptr_t page)
{
    const char *bytes = (const char *)page;
    return !bytes[0] && memcmp(bytes, bytes + 1, raw_page_size() - 1) == 0;
}

/* A mapping may go on past the end of its file, where there is nothing to read. */
static uintptr_t readable_end(const struct mapping *mapping)
{
    size_t page = raw_page_size(), low = 0, high = (mapping->end - mapping->start) / page;
    if (raw_is_readable((void *)(mapping->end - page)))
        return mapping->end;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (raw_is_readable((void *)(mapping->start + middle * page)))
            low = middle + 1;
        else
            high = middle;
    }
    return mapping->start + low * page;
}

void memory_map_each_page(const struct mapping *mapping,
                          void (*take)(void *context, uintptr_t page), void *context)
{
    if (!mapping->inode && !mapping->has_own_pages)
        return;
    size_t size = raw_page_size();
    uintptr_t end = mapping->inode ? readable_end(mapping) : mapping->end;
    for (uintptr_t at = mapping->start; at < end;) {
        unsigned char present[PAGES_AT_ONCE];
        size_t count = (end - at) / size < PAGES_AT_ONCE ? (end - at) / size : PAGES_AT_ONCE;
        memset(present, 1, count);
        if (!mapping->inode)
            raw(SYS_mincore, at, count * size, present);
        for (size_t i = 0; i < count; i++, at += size) {
            __builtin_prefetch((void *)(at + PAGES_AHEAD * size));
            if ((present[i] & 1 || (mapping->has_swapped_pages && raw_is_readable((void *)at))) &&
                !is_blank(at))
                take(context, at);
        }
    }
}

bool memory_map_has_path(const struct mapping *mapping)
{
    struct stat info = {0};
    return mapping->name[0] == '/' && raw_stat(mapping->name, &info) == 0 &&
           S_ISREG(info.st_mode) && info.st_ino == mapping->inode;
}

bool memory_map_is_vdso(const struct mapping *mapping)
{
    return strcmp(mapping->name, "[vdso]") == 0;
}

bool memory_map_is_vdso_data(const struct mapping *mapping)
{
    return text_starts(mapping->name, "[vvar");
}

bool memory_map_is_ours(const struct mapping *mapping)
{
    return strcmp(mapping->name, "[vsyscall]") != 0;
}
