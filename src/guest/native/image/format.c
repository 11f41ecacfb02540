#include "guest/native/image/format.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

/* A larger file is known by its build id if it has one, and otherwise by its time. */
#define CHECKED_MAX (512 * KIB)
#define ELF_HEAD_SIZE 4096

uint64_t image_checksum(const void *data, size_t len)
{
    uint64_t sum = len;
    for (size_t at = 0; at < len; at += sizeof sum) {
        uint64_t word = 0;
        if (len - at >= sizeof word)
            memcpy(&word, (const char *)data + at, sizeof word);
        else
            memcpy(&word, (const char *)data + at, len - at);
        sum = (sum ^ word) * 0x9e3779b97f4a7c15;
        sum ^= sum >> 32;
    }
    return sum;
}

uint64_t image_tables_checksum(const char *tables, size_t len)
{
    size_t start = offsetof(struct image_header, size);
    return image_checksum(tables + start, len - start);
}

size_t image_tables_len(const struct image_header *header)
{
    return sizeof *header + header->region_count * sizeof(struct image_region) +
           header->run_count * sizeof(struct image_run) +
           header->file_count * sizeof(struct image_file) + header->paths_len + header->notes_len;
}

uint64_t image_round_to_page(uint64_t size)
{
    return (size + raw_page_size() - 1) & ~(raw_page_size() - 1);
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static int read_identity(const char *path, struct image_file *file)
{
    struct stat info = {0};
    int rc = raw_stat(path, &info);
    *file = (struct image_file){(uint64_t)info.st_size, info.st_ino, nanoseconds(info.st_mtim),
                                nanoseconds(info.st_ctim)};
    return rc < 0 ? rc : S_ISREG(info.st_mode) ? 0 : -EINVAL;
}

/* Returns the address of its first `len` bytes, or a negative errno. */
static long map_head(const char *path, size_t len)
{
    AUTO_RAW_FD fd = raw_open(path, O_RDONLY);
    return fd < 0 ? fd : raw(SYS_mmap, NULL, len ? len : 1, PROT_READ, MAP_PRIVATE, fd, 0);
}

int image_describe_file(const char *path, struct image_file *file)
{
    static const char build_id_note[] = "\3\0\0\0GNU";
    int rc = read_identity(path, file);
    size_t len = file->size <= CHECKED_MAX ? file->size : ELF_HEAD_SIZE;
    long head = rc < 0 ? rc : map_head(path, len);
    if (head < 0)
        return (int)head;
    if (len == file->size || memmem((void *)head, len, build_id_note, sizeof build_id_note)) {
        file->checked_len = (uint32_t)len;
        file->checksum = image_checksum((void *)head, len);
    }
    return (int)raw(SYS_munmap, head, len ? len : 1);
}

int image_check_file(const char *path, const struct image_file *file)
{
    struct image_file now;
    int rc = read_identity(path, &now);
    if (rc < 0)
        return rc;
    if (now.size != file->size || file->checked_len > now.size)
        return -ESTALE;
    bool has_same_time = now.modified_ns == file->modified_ns;
    if (!file->checked_len)
        return has_same_time || !now.size ? 0 : -ESTALE;
    if (has_same_time && now.inode == file->inode && now.changed_ns == file->changed_ns)
        return 0;
    long head = map_head(path, file->checked_len);
    if (head < 0)
        return (int)head;
    bool is_same = image_checksum((void *)head, file->checked_len) == file->checksum;
    raw(SYS_munmap, head, file->checked_len);
    return is_same ? 0 : -ESTALE;
}
