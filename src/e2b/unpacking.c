#include "e2b/unpacking.h"

#include "base/text.h"

#include <string.h>
#include <zlib.h>

#define PIECE_MAX (256 * KIB)
#define GZIP_WINDOW (16 + MAX_WBITS)

struct unpacking {
    bool is_gzip, is_multipart;
    bool ended;

    z_stream zip;
    struct buf packed;
    bool in_member; /* of the gzip stream, which may have several */

    struct buf plain;
    size_t used; /* of that */
    struct multipart reader;
    char *filename;
    enum { BEFORE_FILE, IN_FILE, AFTER_FILE } at;
};

int unpacking_new(const char *type, const char *encoding, struct unpacking **out, struct err *err)
{
    AUTO_FREE struct unpacking *unpacking = mem_alloc(sizeof *unpacking);
    unpacking->packed = buf_with_max(2 * PIECE_MAX);
    unpacking->plain = buf_with_max(2 * PIECE_MAX);
    unpacking->is_multipart = type && strncasecmp(type, "multipart/", strlen("multipart/")) == 0;
    unpacking->is_gzip = unpacking->in_member = encoding && strcasecmp(encoding, "gzip") == 0;
    if (encoding && !unpacking->is_gzip && strcasecmp(encoding, "identity") != 0)
        return err_refuse(err, ERR_INVALID, "Content-Encoding must be gzip, if there is one");
    if (unpacking->is_multipart && multipart_begin(&unpacking->reader, type, err) < 0)
        return -EINVAL;
    if (unpacking->is_gzip && inflateInit2(&unpacking->zip, GZIP_WINDOW) != Z_OK)
        abort();
    *out = mem_take(&unpacking);
    return 0;
}

void unpacking_free(struct unpacking *unpacking)
{
    if (!unpacking)
        return;
    if (unpacking->is_gzip)
        inflateEnd(&unpacking->zip);
    buf_free(&unpacking->packed);
    buf_free(&unpacking->plain);
    free(unpacking->filename);
    free(unpacking);
}

static void drop_used(struct unpacking *unpacking)
{
    buf_consume(&unpacking->plain, unpacking->used);
    unpacking->used = 0;
}

void unpacking_add(struct unpacking *unpacking, struct bytes data)
{
    drop_used(unpacking);
    if (buf_add(unpacking->is_gzip ? &unpacking->packed : &unpacking->plain, data.data, data.len) <
        0)
        abort();
}

void unpacking_end(struct unpacking *unpacking)
{
    unpacking->ended = true;
}

/* Returns UNPACKING_WORKED, UNPACKING_WANTS_MORE or an error. */
static int inflate_some(struct unpacking *unpacking, struct err *err)
{
    z_stream *zip = &unpacking->zip;
    if (!unpacking->is_gzip || (!unpacking->in_member && !unpacking->packed.len))
        return UNPACKING_WANTS_MORE;
    drop_used(unpacking);
    zip->next_in = (unsigned char *)unpacking->packed.data;
    zip->avail_in = (unsigned)unpacking->packed.len;
    zip->next_out = (unsigned char *)buf_reserve(&unpacking->plain, PIECE_MAX);
    zip->avail_out = PIECE_MAX;
    int rc = inflate(zip, Z_NO_FLUSH);
    buf_commit(&unpacking->plain, PIECE_MAX - zip->avail_out);
    buf_consume(&unpacking->packed, unpacking->packed.len - zip->avail_in);
    if (!(unpacking->in_member = rc != Z_STREAM_END))
        inflateReset(zip);
    if (rc == Z_OK || rc == Z_STREAM_END)
        return UNPACKING_WORKED;
    return rc == Z_BUF_ERROR ? UNPACKING_WANTS_MORE
                             : err_refuse(err, ERR_INVALID, "the body is not gzip, or is damaged");
}

static struct bytes unread(const struct unpacking *unpacking)
{
    return (struct bytes){buf_text(&unpacking->plain) + unpacking->used,
                          unpacking->plain.len - unpacking->used};
}

static int next_raw(struct unpacking *unpacking, struct bytes *data)
{
    if (unpacking->at == BEFORE_FILE) {
        unpacking->at = IN_FILE;
        return UNPACKING_BEGIN;
    }
    *data = unread(unpacking);
    unpacking->used += data->len;
    return data->len ? UNPACKING_DATA : UNPACKING_WANTS_MORE;
}

/* Parts with another name than "file" are passed over. */
static int next_part(struct unpacking *unpacking, struct bytes *data, struct err *err)
{
    struct multipart_item item;
    ssize_t used = multipart_next(&unpacking->reader, unread(unpacking), &item, err);
    if (used <= 0)
        return used < 0 ? (int)used : UNPACKING_WANTS_MORE;
    unpacking->used += (size_t)used;
    if (item.kind == PART_BEGIN) {
        AUTO_FREE char *name = item.name;
        free(unpacking->filename);
        unpacking->filename = item.filename;
        unpacking->at = text_same(name, "file") ? IN_FILE : AFTER_FILE;
        *data = bytes_of(item.filename ? item.filename : "");
    }
    if (unpacking->at != IN_FILE || item.kind == PART_NOTHING)
        return UNPACKING_WORKED;
    if (item.kind == PART_DATA)
        *data = item.data;
    if (item.kind == PART_END)
        unpacking->at = AFTER_FILE;
    return item.kind == PART_BEGIN  ? UNPACKING_BEGIN
           : item.kind == PART_DATA ? UNPACKING_DATA
                                    : UNPACKING_END;
}

static int conclude(struct unpacking *unpacking, struct err *err)
{
    if (unpacking->in_member || (unpacking->is_multipart && unpacking->reader.at != MULTIPART_DONE))
        return err_refuse(err, ERR_INVALID, "the body is cut short");
    bool was_in_file = unpacking->at == IN_FILE;
    unpacking->at = AFTER_FILE;
    return was_in_file ? UNPACKING_END : UNPACKING_DONE;
}

int unpacking_next(struct unpacking *unpacking, struct bytes *data, struct err *err)
{
    *data = bytes_of("");
    int step =
        unpacking->is_multipart ? next_part(unpacking, data, err) : next_raw(unpacking, data);
    if (step == UNPACKING_WANTS_MORE)
        step = inflate_some(unpacking, err);
    return step == UNPACKING_WANTS_MORE && unpacking->ended ? conclude(unpacking, err) : step;
}
