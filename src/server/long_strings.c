#include "server/long_strings.h"

#include "base/text.h"

#include <string.h>

/* Longer than any stand-in. */
#define LONG_BYTES 128
/* In less than this there is nothing to gain. */
#define TEXT_MIN_BYTES (2 * KIB)

static bool is_key(struct bytes text, size_t end)
{
    while (++end < text.len && text.data[end] && strchr(" \t\r\n", text.data[end]))
        continue;
    return end < text.len && text.data[end] == ':';
}

static bool is_among(const char *const *fields, struct bytes key)
{
    while (*fields && !bytes_equal(key, *fields))
        fields++;
    return *fields;
}

/* A stand-in is the tag, and where the string starts and how long it is. */
static void abridge(struct long_strings *strings, struct bytes text, const char *const *fields,
                    struct buf *abridged)
{
    size_t depth = 0, copied = 0;
    bool chosen = false;
    for (size_t at = 0; at < text.len; at++) {
        char c = text.data[at];
        depth += (size_t)((c == '{' || c == '[') - (c == '}' || c == ']'));
        if (c != '"')
            continue;
        size_t start = at + 1;
        at = json_text_string_end(text, at);
        if (is_key(text, at)) {
            if (depth == 1)
                chosen = is_among(fields, (struct bytes){text.data + start, at - start});
        } else if (chosen && at - start >= LONG_BYTES) {
            if (!copied)
                codec_uuid(strings->tag);
            buf_add(abridged, text.data + copied, start - copied);
            buf_printf(abridged, "%s %zu %zu", strings->tag, start, at - start);
            copied = at;
        }
    }
    if (copied)
        buf_add(abridged, text.data + copied, text.len - copied);
}

int long_strings_parse(struct long_strings *strings, char *text, size_t len,
                       const char *const *fields, json_t **out, struct err *err)
{
    struct bytes whole = {text, len};
    *strings = (struct long_strings){text};
    AUTO_BUF abridged = buf_with_max(len);
    if (len >= TEXT_MIN_BYTES)
        abridge(strings, whole, fields, &abridged);
    if (abridged.len && json_text_parse(buf_bytes(&abridged), out, NULL) == 0)
        return 0;
    /* An error, too, must name its place in what the client wrote. */
    strings->tag[0] = '\0';
    return json_text_parse(whole, out, err);
}

ssize_t long_strings_take(const struct long_strings *strings, const json_t *value, char **out)
{
    if (!strings->tag[0] || !json_is_string(value) ||
        !text_starts(json_string_value(value), strings->tag))
        return -ENOENT;
    char *rest;
    *out = strings->text + strtoull(json_string_value(value) + strlen(strings->tag), &rest, 10);
    ssize_t len = json_text_unescape(*out, strtoull(rest, NULL, 10));
    if (len >= 0)
        (*out)[len] = '\0';
    return len;
}
