#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool text_same(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}

char *text_lower(char *text)
{
    for (char *c = text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return text;
}

/* How many bytes fit the start of a character (Unicode table 3-7), and how many it would take. */
static size_t well_formed_prefix(const char *data, size_t len, size_t *whole)
{
    unsigned char lead = (unsigned char)data[0];
    *whole = lead < 0xc2 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead >= 0x80 && (lead < 0xc2 || lead > 0xf4))
        return 0;
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t good = 1;
    for (; good < *whole && good < len; good++, low = 0x80, high = 0xbf)
        if ((unsigned char)data[good] < low || (unsigned char)data[good] > high)
            break;
    return good;
}

/* The length of the valid UTF-8 character at `data`, or 0 if there is none. */
static size_t text_char_len(const char *data, size_t len)
{
    size_t whole;
    return len && well_formed_prefix(data, len, &whole) == whole ? whole : 0;
}

static size_t valid_span(const char *data, size_t len)
{
    size_t at = 0;
    while (at < len) {
        size_t step = (unsigned char)data[at] < 0x80 ? 1 : text_char_len(data + at, len - at);
        if (!step)
            break;
        at += step;
    }
    return at;
}

bool text_is_utf8(const char *data, size_t len)
{
    return valid_span(data, len) == len;
}

size_t text_count_chars(const char *data, size_t len)
{
    size_t count = 0;
    for (size_t i = 0; i < len; i++)
        count += ((unsigned char)data[i] & 0xc0) != 0x80;
    return count;
}

size_t text_partial_tail(const char *data, size_t len)
{
    for (size_t tail = 1; tail <= 3 && tail <= len; tail++) {
        size_t whole;
        if (well_formed_prefix(data + len - tail, tail, &whole) == tail && whole > tail)
            return tail;
    }
    return 0;
}

int text_add_clean(struct buf *buf, const char *data, size_t len)
{
    size_t at = 0;
    while (at < len) {
        size_t span = valid_span(data + at, len - at);
        buf_add(buf, data + at, span);
        at += span;
        if (at == len)
            break;
        size_t whole, bad = well_formed_prefix(data + at, len - at, &whole);
        buf_add_text(buf, "\xef\xbf\xbd");
        at += bad ? bad : 1;
    }
    return buf->overflowed ? -EMSGSIZE : 0;
}

#define NAME_ESCAPE "\xef\xbf\xbd%"
enum { NAME_ESCAPE_LEN = sizeof NAME_ESCAPE - 1, SPELLED_BYTE_LEN = NAME_ESCAPE_LEN + 2 };

static bool is_digit_from(char least, char digit)
{
    return (digit >= least && digit <= '9') || (digit >= 'A' && digit <= 'F');
}

static bool is_spelled_byte(const char *at, size_t len)
{
    return len >= SPELLED_BYTE_LEN && memcmp(at, NAME_ESCAPE, NAME_ESCAPE_LEN) == 0 &&
           is_digit_from('8', at[NAME_ESCAPE_LEN]) && is_digit_from('0', at[NAME_ESCAPE_LEN + 1]);
}

char *text_spell_name(struct bytes name)
{
    char *spelled = mem_alloc(SPELLED_BYTE_LEN * name.len + 1), *to = spelled;
    for (const char *at = name.data, *end = at + name.len; at < end;) {
        size_t left = (size_t)(end - at);
        /* A name that only looks spelled has the bytes of its own U+FFFD spelled. */
        size_t len = is_spelled_byte(at, left) ? 0 : text_char_len(at, left);
        if (len)
            to = mempcpy(to, at, len);
        else
            to += snprintf(to, SPELLED_BYTE_LEN + 1, "%s%02X", NAME_ESCAPE, (unsigned char)*at);
        at += len ? len : 1;
    }
    *to = '\0';
    return spelled;
}

char *text_unspell_name(const char *spelled)
{
    const char *end = spelled + strlen(spelled);
    char *name = mem_alloc((size_t)(end - spelled) + 1), *to = name;
    for (const char *at = spelled; at < end; to++) {
        if (is_spelled_byte(at, (size_t)(end - at))) {
            *to = (char)strtol((char[]){at[NAME_ESCAPE_LEN], at[NAME_ESCAPE_LEN + 1], 0}, NULL, 16);
            at += SPELLED_BYTE_LEN;
        } else {
            *to = *at++;
        }
    }
    *to = '\0';
    return name;
}

static unsigned code_point(const char *data, size_t len)
{
    unsigned point = (unsigned char)data[0];
    if (len > 1)
        point &= 0x7fU >> len;
    for (size_t i = 1; i < len; i++)
        point = point << 6 | ((unsigned char)data[i] & 0x3f);
    return point;
}

int text_add_escaped(struct buf *buf, const char *data, size_t len)
{
    for (size_t at = 0, step; at < len; at += step ? step : 1) {
        step = text_char_len(data + at, len - at);
        unsigned point = step ? code_point(data + at, step) : (unsigned char)data[at];
        if (point == '\n')
            buf_add_text(buf, "\\n");
        else if (!step || point < 0x20 || point == 0x7f)
            buf_printf(buf, "\\x%02x", point);
        else if ((point >= 0x80 && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
                 (point >= 0x2066 && point <= 0x2069))
            buf_printf(buf, "\\u%04x", point);
        else
            buf_add(buf, data + at, step);
    }
    return buf->overflowed ? -EMSGSIZE : 0;
}

const char *text_size(char out[TEXT_AMOUNT_SIZE], uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    snprintf(out, TEXT_AMOUNT_SIZE, "%" PRIu64 "%s", bytes, units[unit]);
    return out;
}

const char *text_duration(char out[TEXT_AMOUNT_SIZE], uint64_t ms)
{
    if (ms % 1000)
        snprintf(out, TEXT_AMOUNT_SIZE, "%" PRIu64 "ms", ms);
    else if (ms && ms % 3600000 == 0)
        snprintf(out, TEXT_AMOUNT_SIZE, "%" PRIu64 "h", ms / 3600000);
    else
        snprintf(out, TEXT_AMOUNT_SIZE, "%" PRIu64 "s", ms / 1000);
    return out;
}
