#include "base/codec.h"

#include "base/text.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

/* libsodium's base64 is for secrets: it takes constant time, and ten times as much. */
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
#define NO_DIGIT 0x80

int codec_init(void)
{
    return sodium_init() < 0 ? -EIO : 0;
}

void codec_sha256(char out[CODEC_SHA256_SIZE], struct bytes data)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)data.data, data.len);
    sodium_bin2hex(out, CODEC_SHA256_SIZE, hash, sizeof hash);
}

void codec_uuid(char out[CODEC_UUID_SIZE])
{
    static const size_t groups[] = {4, 2, 2, 2, 6};
    unsigned char id[16];
    randombytes_buf(id, sizeof id);
    id[6] = (id[6] & 0x0f) | 0x40;
    id[8] = (id[8] & 0x3f) | 0x80;
    for (size_t i = 0, at = 0; i < COUNT_OF(groups); at += groups[i++]) {
        if (i)
            out[2 * at + i - 1] = '-';
        sodium_bin2hex(out + 2 * at + i, 2 * groups[i] + 1, id + at, groups[i]);
    }
}

json_t *codec_json_text(struct bytes data)
{
    if (text_is_utf8(data.data, data.len))
        return json_stringn_nocheck(data.len ? data.data : "", data.len);
    AUTO_BUF clean = buf_with_max(3 * data.len);
    text_add_clean(&clean, data.data, data.len);
    return json_stringn_nocheck(buf_text(&clean), clean.len);
}

json_t *codec_json_string(const char *text)
{
    return text ? codec_json_text(bytes_of(text)) : json_null();
}

json_t *codec_json_path(struct bytes path)
{
    AUTO_FREE char *spelled = text_spell_name(path);
    return json_string_nocheck(spelled);
}

static inline void encode_group(char *into, const unsigned char *from)
{
    uint32_t group = (uint32_t)from[0] << 16 | (uint32_t)from[1] << 8 | from[2];
    into[0] = digits[group >> 18];
    into[1] = digits[group >> 12 & 63];
    into[2] = digits[group >> 6 & 63];
    into[3] = digits[group & 63];
}

json_t *codec_json_base64(struct bytes data)
{
    size_t groups = data.len / 3, rest = data.len % 3, len = 4 * (groups + (rest > 0));
    const unsigned char *from = (const unsigned char *)data.data;
    AUTO_FREE char *text = mem_alloc(len + 1);
    for (size_t i = 0; i < groups; i++)
        encode_group(text + 4 * i, from + 3 * i);
    if (rest) {
        unsigned char last[3] = {0};
        memcpy(last, from + 3 * groups, rest);
        encode_group(text + 4 * groups, last);
        memset(text + len - (3 - rest), '=', 3 - rest);
    }
    return json_stringn_nocheck(text, len);
}

/* False, with nothing written, unless all four are digits. */
static inline bool decode_group(char *into, const unsigned char *from, const unsigned char *values)
{
    uint32_t a = values[from[0]], b = values[from[1]], c = values[from[2]], d = values[from[3]];
    if ((a | b | c | d) & NO_DIGIT)
        return false;
    uint32_t group = a << 18 | b << 12 | c << 6 | d;
    into[0] = (char)(group >> 16);
    into[1] = (char)(group >> 8);
    into[2] = (char)group;
    return true;
}

/* A group that has padding or line ends in it. Returns how many bytes it gives, or -EINVAL. */
static int decode_odd_group(char *into, const unsigned char **from, const unsigned char *end,
                            const unsigned char *values)
{
    unsigned char group[4];
    int count = 0, len = 3;
    for (; *from < end && count < 4; (*from)++)
        if (**from != '\r' && **from != '\n')
            group[count++] = **from;
    if (count < 4)
        return count ? -EINVAL : 0;
    for (; len > 1 && group[len] == '='; len--)
        group[len] = 'A';
    if (!decode_group(into, group, values) || (len < 3 && into[len]))
        return -EINVAL;
    return len;
}

ssize_t codec_unbase64(char *into, struct bytes base64)
{
    unsigned char values[256];
    memset(values, NO_DIGIT, sizeof values);
    for (unsigned char i = 0; i < 64; i++)
        values[(unsigned char)digits[i]] = i;
    const unsigned char *from = (const unsigned char *)base64.data, *end = from + base64.len;
    char *to = into;
    for (int len = 3; len == 3; to += len) {
        while (end - from >= 4 && decode_group(to, from, values))
            from += 4, to += 3;
        if ((len = decode_odd_group(to, &from, end, values)) < 0)
            return len;
    }
    while (from < end && (*from == '\r' || *from == '\n'))
        from++;
    return from == end ? to - into : -EINVAL;
}

int codec_add_unbase64(struct buf *into, struct bytes base64)
{
    char *room = buf_reserve(into, base64.len / 4 * 3);
    ssize_t len = room ? codec_unbase64(room, base64) : -EMSGSIZE;
    if (room)
        buf_commit(into, len < 0 ? 0 : (size_t)len);
    return len < 0 ? (int)len : 0;
}

static int add_piece(const char *data, size_t len, void *into)
{
    return buf_add(into, data, len) < 0 ? -1 : 0;
}

int codec_add_json(struct buf *into, const json_t *value)
{
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12);
    return json_dump_callback(value, add_piece, into, flags) < 0 ? -EMSGSIZE : 0;
}

json_t *codec_json_strings(const struct strlist *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, codec_json_string(list->items[i]));
    return array;
}

static int compare_members(const void *one, const void *other, void *key)
{
    const char *left = json_string_value(json_object_get(*(json_t *const *)one, key));
    const char *right = json_string_value(json_object_get(*(json_t *const *)other, key));
    return strcmp(left ? left : "", right ? right : "");
}

json_t *codec_json_sorted(const json_t *objects, const char *key)
{
    size_t count = json_array_size(objects);
    AUTO_FREE json_t **items = mem_resize(NULL, count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(objects, i);
    qsort_r(items, count, sizeof(json_t *), compare_members, (void *)key);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    return sorted;
}
