#include "base/tar.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What the hooks were told, and how much content is still owed. */
struct story {
    struct buf text;
    uint64_t left;
};

static int on_begin(void *context, const struct tar_entry *entry, struct err *err)
{
    (void)err;
    struct story *story = context;
    story->left = entry->size;
    return buf_printf(&story->text, "%s %s %o", entry->path, entry->target, entry->mode);
}

static int on_content(void *context, struct bytes data, struct err *err)
{
    (void)err;
    struct story *story = context;
    if (data.len > story->left)
        abort();
    story->left -= data.len;
    return buf_add(&story->text, data.data, data.len);
}

static int on_end(void *context, struct err *err)
{
    (void)err;
    struct story *story = context;
    if (story->left)
        abort();
    return buf_add_text(&story->text, "\n");
}

static struct buf read_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    struct story story = {buf_with_max(GIB)};
    struct tar_reader *reader =
        tar_reader_new((struct tar_hooks){on_begin, on_content, on_end, &story});
    int rc = 0;
    for (size_t at = 0; rc == 0 && at < size; at += piece)
        rc = tar_read(
            reader, (struct bytes){(const char *)data + at, size - at < piece ? size - at : piece},
            NULL);
    buf_printf(&story.text, "%d %d", rc, tar_is_complete(reader));
    tar_reader_free(reader);
    return story.text;
}

static void compare(const uint8_t *data, size_t size)
{
    AUTO_BUF whole = read_in_pieces(data, size, size);
    AUTO_BUF parts = read_in_pieces(data, size, 37);
    if (whole.len != parts.len || memcmp(whole.data, parts.data, whole.len) != 0)
        abort();
}

/* A checksum would stop nearly all at the first header, so the input also goes in as pax records.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { CHECKSUM_AT = 148, TYPE_AT = 156 };
    AUTO_BUF archive = buf_with_max(GIB);
    tar_add_header(&archive, &(struct tar_entry){"pax", .size = size});
    long sum = strtol(archive.data + CHECKSUM_AT, NULL, 8) + 'x' - archive.data[TYPE_AT];
    archive.data[TYPE_AT] = 'x';
    for (int i = 6; i >= 0; i--, sum /= 8)
        archive.data[CHECKSUM_AT + i] = (char)('0' + sum % 8);
    buf_add(&archive, data, size);
    tar_add_padding(&archive, size);
    tar_add_header(&archive, &(struct tar_entry){"file"});
    tar_add_end(&archive);
    compare((const uint8_t *)archive.data, archive.len);
    compare(data, size);
    return 0;
}
