#include "base/tar.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tar.h>

#define BLOCK 512
#define EXTENSION_MAX (256 * KIB)
#define GNU_MAGIC "ustar  "

/* Entries that describe the next one. */
#define PAX_RECORDS 'x'
#define PAX_GLOBALS 'g'
#define GNU_PATH 'L'
#define GNU_TARGET 'K'

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8];
    char type, target[100], magic[8], user[32], group[32], major[8], minor[8], prefix[155],
        rest[12];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

struct tar_reader {
    struct tar_hooks hooks;
    struct header header;
    size_t header_len;
    uint64_t content_left, padding_left;
    bool complete;

    struct buf extension;
    char *path, *target; /* for the next entry, as is */
    int64_t size;        /* this, unless it is negative */
};

static uint64_t padding_for(uint64_t size)
{
    return -size % BLOCK;
}

static int64_t checksum_of(struct header header)
{
    int64_t sum = 0;
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const unsigned char *)&header)[i];
    return sum;
}

/* -1 unless it is nothing but digits. */
static int64_t parse_digits(struct bytes text, int base)
{
    int64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit >= base || value > (INT64_MAX - digit) / base)
            return -1;
        value = value * base + digit;
    }
    return value;
}

/* In octal, or after a first byte of 0x80 in binary. -1 if it is neither. */
static int64_t parse_number(const char *field, size_t size)
{
    if (field[0] == '\x80') {
        int64_t value = 0;
        for (size_t i = 1; i < size && value >= 0; i++)
            value = value > INT64_MAX >> 8 ? -1 : value << 8 | (unsigned char)field[i];
        return value;
    }
    size_t start = 0, end = strnlen(field, size);
    while (start < end && field[start] == ' ')
        start++;
    while (end > start && field[end - 1] == ' ')
        end--;
    return parse_digits((struct bytes){field + start, end - start}, 8);
}

static int refuse_garbled(struct err *err)
{
    return err_refuse(err, ERR_INVALID, "it is not a tar archive, or it is compressed or damaged");
}

static bool is_extension(char type)
{
    return type == PAX_RECORDS || type == PAX_GLOBALS || type == GNU_PATH || type == GNU_TARGET;
}

static void set_text(char **text, struct bytes value)
{
    free(*text);
    *text = mem_copy(value.data, value.len);
}

static int take_record(struct tar_reader *reader, struct bytes key, struct bytes value,
                       struct err *err)
{
    char **text = bytes_equal(key, "path")       ? &reader->path
                  : bytes_equal(key, "linkpath") ? &reader->target
                                                 : NULL;
    if (bytes_contain(key, "GNU.sparse"))
        return err_refuse(err, ERR_INVALID, "the archive has a sparse file: leave out --sparse");
    if ((text && memchr(value.data, '\0', value.len)) ||
        (bytes_equal(key, "size") && (reader->size = parse_digits(value, 10)) < 0))
        return refuse_garbled(err);
    if (text)
        set_text(text, value);
    return 0;
}

/* Each is "LENGTH KEY=VALUE\n". */
static int take_records(struct tar_reader *reader, struct bytes text, struct err *err)
{
    for (const char *at = text.data, *end = at + text.len; at < end;) {
        const char *space = memchr(at, ' ', (size_t)(end - at));
        int64_t len = space ? parse_digits((struct bytes){at, (size_t)(space - at)}, 10) : -1;
        if (len < 0 || len > end - at || at + len <= space || at[len - 1] != '\n')
            return refuse_garbled(err);
        at += len;
        const char *equals = memchr(space, '=', (size_t)(at - space));
        int rc = !equals
                     ? refuse_garbled(err)
                     : take_record(reader, (struct bytes){space + 1, (size_t)(equals - space - 1)},
                                   (struct bytes){equals + 1, (size_t)(at - equals - 2)}, err);
        if (rc < 0)
            return rc;
    }
    return 0;
}

static int end_entry(struct tar_reader *reader, struct err *err)
{
    char type = reader->header.type;
    if (!is_extension(type))
        return reader->hooks.end(reader->hooks.context, err);
    struct bytes text = buf_bytes(&reader->extension);
    if (type == GNU_PATH || type == GNU_TARGET)
        set_text(type == GNU_PATH ? &reader->path : &reader->target, text);
    int rc = type == PAX_RECORDS ? take_records(reader, text, err) : 0;
    buf_free(&reader->extension);
    return rc;
}

static char *path_of(const struct header *header)
{
    bool has_prefix = memcmp(header->magic, TMAGIC, TMAGLEN) == 0 && header->prefix[0];
    return mem_printf("%.*s%s%.*s", has_prefix ? (int)sizeof header->prefix : 0, header->prefix,
                      has_prefix ? "/" : "", (int)sizeof header->name, header->name);
}

static mode_t kind_of(char type)
{
    return type == REGTYPE || type == AREGTYPE ? S_IFREG
           : type == DIRTYPE                   ? S_IFDIR
           : type == SYMTYPE                   ? S_IFLNK
                                               : 0;
}

static int begin_entry(struct tar_reader *reader, mode_t mode, struct err *err)
{
    const struct header *header = &reader->header;
    AUTO_FREE char *path = reader->path ? mem_take(&reader->path) : path_of(header);
    AUTO_FREE char *target = reader->target ? mem_take(&reader->target)
                                            : mem_copy(header->target, sizeof header->target);
    mode_t kind = kind_of(header->type);
    if (reader->size >= 0 || kind != S_IFREG)
        reader->content_left = kind == S_IFREG ? (uint64_t)reader->size : 0;
    reader->size = -1;
    if (!kind)
        return err_refuse(err, ERR_INVALID, "%.200s: %s", path,
                          header->type == LNKTYPE
                              ? "it is a hard link: make the archive with --hard-dereference"
                              : "it is not a plain file, a folder or a symbolic link");
    struct tar_entry entry = {path, target, kind | mode, reader->content_left};
    return reader->hooks.begin(reader->hooks.context, &entry, err);
}

static int take_header(struct tar_reader *reader, struct err *err)
{
    const struct header *header = &reader->header;
    reader->header_len = 0;
    if ((reader->complete = memcmp(header, zeros, BLOCK) == 0))
        return 0;
    int64_t size = parse_number(header->size, sizeof header->size);
    int64_t mode = parse_number(header->mode, sizeof header->mode);
    if (parse_number(header->checksum, sizeof header->checksum) != checksum_of(*header) ||
        size < 0 || mode < 0 || (is_extension(header->type) && (uint64_t)size > EXTENSION_MAX))
        return refuse_garbled(err);
    reader->content_left = (uint64_t)size;
    int rc = is_extension(header->type) ? 0 : begin_entry(reader, mode & 07777, err);
    reader->padding_left = padding_for(reader->content_left);
    return rc < 0 || reader->content_left ? rc : end_entry(reader, err);
}

static struct bytes take_up_to(struct bytes *data, uint64_t most)
{
    struct bytes taken = {data->data, data->len < most ? data->len : most};
    *data = (struct bytes){data->data + taken.len, data->len - taken.len};
    return taken;
}

static int take_content(struct tar_reader *reader, struct bytes piece, struct err *err)
{
    int rc = is_extension(reader->header.type)
                 ? buf_add(&reader->extension, piece.data, piece.len)
                 : reader->hooks.content(reader->hooks.context, piece, err);
    reader->content_left -= piece.len;
    return rc < 0 || reader->content_left ? rc : end_entry(reader, err);
}

static int take_part_of_header(struct tar_reader *reader, struct bytes piece, struct err *err)
{
    memcpy((char *)&reader->header + reader->header_len, piece.data, piece.len);
    reader->header_len += piece.len;
    return reader->header_len == BLOCK ? take_header(reader, err) : 0;
}

static int check_trailer(struct bytes piece, struct err *err)
{
    return memcmp(piece.data, zeros, piece.len) == 0
               ? 0
               : err_refuse(err, ERR_INVALID, "there is more after the end of the archive");
}

int tar_read(struct tar_reader *reader, struct bytes data, struct err *err)
{
    int rc = 0;
    while (rc == 0 && data.len) {
        if (reader->complete)
            rc = check_trailer(take_up_to(&data, sizeof zeros), err);
        else if (reader->content_left)
            rc = take_content(reader, take_up_to(&data, reader->content_left), err);
        else if (reader->padding_left)
            reader->padding_left -= take_up_to(&data, reader->padding_left).len;
        else
            rc = take_part_of_header(reader, take_up_to(&data, BLOCK - reader->header_len), err);
    }
    return rc;
}

bool tar_is_complete(const struct tar_reader *reader)
{
    return reader->complete;
}

struct tar_reader *tar_reader_new(struct tar_hooks hooks)
{
    struct tar_reader *reader = mem_alloc(sizeof *reader);
    *reader = (struct tar_reader){hooks, .extension = buf_with_max(EXTENSION_MAX), .size = -1};
    return reader;
}

void tar_reader_free(struct tar_reader *reader)
{
    buf_free(&reader->extension);
    free(reader->path);
    free(reader->target);
    free(reader);
}

static void put_number(char *field, size_t size, uint64_t value)
{
    if (value >> 3 * (size - 1) == 0) {
        snprintf(field, size, "%0*llo", (int)size - 1, (unsigned long long)value);
        return;
    }
    for (size_t i = size - 1; i > 0; i--, value >>= 8)
        field[i] = (char)(value & 0xff);
    field[0] = '\x80';
}

static void add_block(struct buf *out, char type, const struct tar_entry *entry)
{
    struct header header = {.uid = "0000000", .gid = "0000000", .type = type, .magic = GNU_MAGIC};
    memcpy(header.name, entry->path, strnlen(entry->path, sizeof header.name));
    if (type == SYMTYPE)
        memcpy(header.target, entry->target, strnlen(entry->target, sizeof header.target));
    put_number(header.mode, sizeof header.mode, entry->mode & 07777);
    put_number(header.size, sizeof header.size, entry->size);
    put_number(header.modified, sizeof header.modified,
               entry->modified_s < 0 ? 0 : (uint64_t)entry->modified_s);
    put_number(header.checksum, sizeof header.checksum, (uint64_t)checksum_of(header));
    buf_add(out, &header, BLOCK);
}

static void add_if_long(struct buf *out, char type, const char *text)
{
    size_t size = strlen(text) + 1;
    if (size <= sizeof((struct header){0}).name)
        return;
    add_block(out, type, &(struct tar_entry){"././@LongLink", .size = size});
    buf_add(out, text, size);
    tar_add_padding(out, size);
}

void tar_add_header(struct buf *out, const struct tar_entry *entry)
{
    if (S_ISLNK(entry->mode))
        add_if_long(out, GNU_TARGET, entry->target);
    add_if_long(out, GNU_PATH, entry->path);
    add_block(out,
              S_ISDIR(entry->mode)   ? DIRTYPE
              : S_ISLNK(entry->mode) ? SYMTYPE
                                     : REGTYPE,
              entry);
}

void tar_add_padding(struct buf *out, uint64_t size)
{
    buf_add(out, zeros, padding_for(size));
}

void tar_add_end(struct buf *out)
{
    buf_add(out, zeros, sizeof zeros);
}
