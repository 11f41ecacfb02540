/* The input as the body of an upload. It must give the same files however it is cut or packed. */
#include "e2b/unpacking.h"

#include <string.h>
#include <zlib.h>

#define FORM "multipart/form-data; boundary=\"B\""
#define TOLD_MAX (4 * MIB)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Empty after an error, since where that is found may depend on the pieces. */
static struct buf unpack(const char *type, const char *encoding, struct bytes body, size_t piece)
{
    struct buf told = buf_with_max(TOLD_MAX);
    struct unpacking *unpacking = NULL;
    int step = unpacking_new(type, encoding, &unpacking, NULL);
    for (size_t at = 0; step >= 0 && step != UNPACKING_DONE && !told.overflowed;) {
        struct bytes data;
        step = unpacking_next(unpacking, &data, NULL);
        if (step == UNPACKING_BEGIN || step == UNPACKING_END)
            buf_printf(&told, "<%d %s>", step, data.data);
        if (step == UNPACKING_DATA)
            buf_add(&told, data.data, data.len);
        if (step != UNPACKING_WANTS_MORE)
            continue;
        size_t len = body.len - at < piece ? body.len - at : piece;
        if (len)
            unpacking_add(unpacking, (struct bytes){body.data + at, len});
        else
            unpacking_end(unpacking);
        at += len;
    }
    unpacking_free(unpacking);
    if (step != UNPACKING_DONE)
        buf_free(&told);
    return told;
}

static struct buf gzip(struct bytes plain)
{
    z_stream zip = {(unsigned char *)plain.data, (unsigned)plain.len};
    struct buf packed = buf_with_max(GIB);
    deflateInit2(&zip, 1, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY);
    zip.avail_out = (unsigned)deflateBound(&zip, plain.len) + 64;
    zip.next_out = (unsigned char *)buf_reserve(&packed, zip.avail_out);
    if (deflate(&zip, Z_FINISH) != Z_STREAM_END)
        abort();
    buf_commit(&packed, zip.total_out);
    deflateEnd(&zip);
    return packed;
}

static void compare(const struct buf *one, struct buf other)
{
    if (one->len != other.len || memcmp(buf_text(one), buf_text(&other), one->len) != 0)
        abort();
    buf_free(&other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes body = {(const char *)data, size};
    AUTO_BUF packed = gzip(body);
    AUTO_BUF files = unpack(FORM, NULL, body, 64 * KIB);
    compare(&files, unpack(FORM, NULL, body, 3));
    compare(&files, unpack(FORM, "gzip", buf_bytes(&packed), 7));
    AUTO_BUF raw = unpack(NULL, NULL, body, 64 * KIB);
    compare(&raw, unpack(NULL, "gzip", buf_bytes(&packed), 7));
    AUTO_BUF inflated = unpack(NULL, "gzip", body, 64 * KIB);
    compare(&inflated, unpack(NULL, "gzip", body, 5));
    AUTO_FREE char *type = mem_copy(data, size);
    multipart_begin(&(struct multipart){0}, type, NULL);
    return 0;
}
