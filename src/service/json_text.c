#include "service/json_text.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define EACH_BYTE(value) (UINT64_MAX / 255 * (value))

size_t json_text_string_end(struct bytes text, size_t at)
{
    for (const char *quote; (quote = memchr(text.data + at + 1, '"', text.len - at - 1));) {
        size_t backslashes = 0;
        while (*(quote - 1 - backslashes) == '\\')
            backslashes++;
        at = (size_t)(quote - text.data);
        if (backslashes % 2 == 0)
            return at;
    }
    return text.len;
}

static int check_shape(struct bytes text, struct err *err)
{
    size_t depth = 0, values = 0;
    for (size_t at = 0; at < text.len; at++) {
        char c = text.data[at];
        bool opens = c == '[' || c == '{';
        if (c == '"')
            at = json_text_string_end(text, at);
        else if ((c == ']' || c == '}') && depth)
            depth--;
        else if (opens && ++depth > JSON_TEXT_DEPTH_MAX)
            return err_refuse(err, ERR_INVALID, "the JSON is nested more than %d deep",
                              JSON_TEXT_DEPTH_MAX);
        else if ((opens || c == ',') && ++values > JSON_TEXT_VALUES_MAX)
            return err_refuse(err, ERR_TOO_LARGE, "the JSON has more than %d values",
                              JSON_TEXT_VALUES_MAX);
    }
    return 0;
}

int json_text_parse(struct bytes text, json_t **out, struct err *err)
{
    if (text.len >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = (struct bytes){text.data + 3, text.len - 3};
    int rc = check_shape(text, err);
    if (rc < 0)
        return rc;
    json_error_t error = {0};
    size_t flags = JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY;
    *out = json_loadb(text.data, text.len, flags, &error);
    if (!*out)
        return err_refuse(err, ERR_INVALID, "the body is not JSON: %s (line %d, column %d)",
                          error.text, error.line, error.column);
    return 0;
}

/* Is none of these eight bytes a control character or a backslash? */
static bool is_plain(uint64_t word)
{
    uint64_t backslashes = word ^ EACH_BYTE('\\');
    uint64_t found =
        ((word - EACH_BYTE(' ')) & ~word) | ((backslashes - EACH_BYTE(1)) & ~backslashes);
    return !(found & EACH_BYTE(0x80));
}

/* The value of a \uXXXX, or -1. */
static int32_t read_unit(const char **from, const char *end)
{
    const char *at = *from;
    int32_t unit = 0;
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 2; i < 6; i++) {
        if (!isxdigit((unsigned char)at[i]))
            return -1;
        unit = unit << 4 | (at[i] <= '9' ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    }
    *from += 6;
    return unit;
}

/* The code point of an escape, or -1. */
static int32_t read_escape(const char **from, const char *end)
{
    static const char meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if (end - *from >= 2 && meanings[(unsigned char)(*from)[1]]) {
        *from += 2;
        return meanings[(unsigned char)(*from)[-1]];
    }
    int32_t high = read_unit(from, end);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    int32_t low = read_unit(from, end);
    if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return -1;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static char *put_utf8(char *to, uint32_t point)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *to++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *to++ = (char)(0x80 | (point >> 6 * more & 63));
    return to;
}

ssize_t json_text_unescape(char *text, size_t len)
{
    const char *from = text, *end = text + len;
    char *to = text;
    uint64_t word, seen = 0;
    while (from < end) {
        for (; end - from >= 8 && (memcpy(&word, from, 8), is_plain(word)); from += 8, to += 8) {
            memcpy(to, &word, 8);
            seen |= word;
        }
        for (; from < end && *from != '\\' && (unsigned char)*from >= ' '; from++, to++)
            seen |= (unsigned char)(*to = *from);
        if (from == end)
            break;
        int32_t point = *from == '\\' ? read_escape(&from, end) : -1;
        if (point < 0)
            return -EINVAL;
        to = put_utf8(to, (uint32_t)point);
    }
    bool is_ascii = !(seen & EACH_BYTE(0x80));
    return is_ascii || text_is_utf8(text, (size_t)(to - text)) ? to - text : -EINVAL;
}
