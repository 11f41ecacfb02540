#include "guest/native/image/read.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ADDRESS_MAX ((uint64_t)1 << 52)

static int damaged(struct err *err, const char *how)
{
    return err_set(err, -EBADMSG, "the interpreter's image is damaged: %s", how);
}

static bool is_span(uint64_t start, uint64_t end, uint64_t lowest, uint64_t highest)
{
    return lowest <= start && start < end && end <= highest && !((start | end) % raw_page_size());
}

static bool has_sound_regions(const struct image *image)
{
    const struct image_header *header = image->header;
    uint64_t lowest = raw_page_size(), size = image->pages_offset;
    size_t run = 0;
    for (size_t i = 0; i < header->region_count; i++) {
        const struct image_region *region = &image->regions[i];
        if (!is_span(region->start, region->end, lowest, ADDRESS_MAX) ||
            region->protection & ~(PROT_READ | PROT_WRITE | PROT_EXEC) ||
            region->run_count > header->run_count - run ||
            (region->flags & IMAGE_FILE && region->file >= header->file_count))
            return false;
        lowest = region->start;
        for (size_t last = run + region->run_count; run < last; run++) {
            if (!is_span(image->runs[run].start, image->runs[run].end, lowest, region->end))
                return false;
            lowest = image->runs[run].end;
            size += lowest - image->runs[run].start;
        }
        lowest = region->end;
    }
    return run == header->run_count && size == header->size;
}

static bool has_sound_paths(const struct image *image)
{
    size_t len = image->header->paths_len;
    for (size_t i = 0; i < image->header->file_count; i++)
        if (image->files[i].path >= len)
            return false;
    return !len || !image->paths[len - 1];
}

static int read_header(int fd, struct image_header *header, struct stat *info, struct err *err)
{
    ssize_t len = fstat(fd, info) < 0 ? -1 : pread(fd, header, sizeof *header, 0);
    if (len < 0)
        return err_sys(err, "the interpreter's image can't be read");
    if (len != sizeof *header || memcmp(header->magic, IMAGE_MAGIC, sizeof header->magic) != 0)
        return damaged(err, "it does not begin as one");
    if (header->version != IMAGE_VERSION)
        return err_set(err, -ENOTSUP, "the image has format %u, which this release can't load",
                       header->version);
    if (header->size != (uint64_t)info->st_size)
        return damaged(err, "it is not of the size that it was written with");
    return image_tables_len(header) > IMAGE_TABLES_MAX ? damaged(err, "its tables are too long")
                                                       : 0;
}

static int check_machine(const struct image_header *header, struct err *err)
{
    uint64_t processor[MACHINE_FEATURE_WORDS];
    machine_describe(processor);
    if (header->machine != machine_number || header->page_size != raw_page_size())
        return err_set(err, -ENOTSUP, "the image was made on another kind of processor");
    if (memcmp(processor, header->processor, sizeof processor) != 0)
        return err_set(err, -ENOTSUP, "the image was made on a processor with other instructions");
    return 0;
}

int image_read(int fd, struct image *image, struct err *err)
{
    struct image_header header = {0};
    struct stat info = {0};
    *image = (struct image){fd};
    int rc = read_header(fd, &header, &info, err);
    if (rc < 0)
        return rc;
    size_t len = image_tables_len(&header);
    image->tables = mem_alloc(len);
    if (pread(fd, image->tables, len, 0) != (ssize_t)len ||
        memcmp(image->tables, &header, sizeof header) != 0 ||
        image_tables_checksum(image->tables, len) != header.checksum)
        return damaged(err, "its tables do not match their checksum");
    image->header = (const struct image_header *)image->tables;
    image->regions = (const struct image_region *)(image->header + 1);
    image->runs = (const struct image_run *)(image->regions + header.region_count);
    image->files = (const struct image_file *)(image->runs + header.run_count);
    image->paths = (const char *)(image->files + header.file_count);
    image->notes = (struct bytes){image->paths + header.paths_len, header.notes_len};
    image->pages_offset = image_round_to_page(len);
    image->inode = info.st_ino;
    if ((rc = check_machine(&header, err)) < 0)
        return rc;
    return has_sound_regions(image) && has_sound_paths(image)
               ? 0
               : damaged(err, "its tables contradict themselves");
}

void image_free(struct image *image)
{
    free(mem_take(&image->tables));
}
