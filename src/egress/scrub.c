#include "egress/scrub.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

enum {
    TELLTALE_MAX = 3,
    /* The base64 of a shorter value would be found in other data. */
    ENCODED_MIN = 6,
};

typedef unsigned char lanes __attribute__((vector_size(16)));

/* What is looked at in one go. */
#define BLOCK (4 * sizeof(lanes))

struct scrub_pattern {
    lanes first, second; /* its first two bytes, in every lane */
    char *text, *instead;
    size_t len;
    size_t telltale; /* how many of its bytes may decide what is held back */
    bool passing;
    bool is_twin; /* an earlier one that stays has the same first two bytes */
};

static struct scrub_pattern pattern_of(struct bytes text, struct bytes instead)
{
    struct scrub_pattern pattern = {.text = mem_copy(text.data, text.len),
                                    .instead = mem_copy(instead.data, instead.len),
                                    .len = text.len,
                                    .telltale = text.len < 8 ? 1 : text.len / 4};
    if (pattern.telltale > TELLTALE_MAX)
        pattern.telltale = TELLTALE_MAX;
    memset(&pattern.first, pattern.text[0], sizeof(lanes));
    memset(&pattern.second, pattern.text[1], sizeof(lanes));
    return pattern;
}

static void append(struct scrub *scrub, struct scrub_pattern pattern)
{
    for (size_t i = 0; i < scrub->count && pattern.telltale > 1; i++)
        pattern.is_twin |=
            !scrub->patterns[i].passing && strncmp(scrub->patterns[i].text, pattern.text, 2) == 0;
    scrub->patterns = mem_resize(scrub->patterns, scrub->count + 1, sizeof pattern);
    scrub->patterns[scrub->count++] = pattern;
    scrub->held.max = MIB;
}

static void add(struct scrub *scrub, struct bytes text, const char *instead)
{
    for (size_t i = 0; i < scrub->count; i++)
        if (!scrub->patterns[i].passing && bytes_equal(text, scrub->patterns[i].text))
            return;
    append(scrub, pattern_of(text, bytes_of(instead)));
}

/* How a server may write a text. Letters and digits always stay. */
static const struct spelling {
    const char *after_backslash;
    const char *in_hex, *all_in_hex_but; /* one of the two */
    const char *prefix;                  /* of the two digits */
    bool lower_case;
} spellings[] = {
    {"", ""},
    /* JSON: the least, and then as PHP, Go, Gson and .NET write it. */
    {"\"\\", ""},
    {"\"\\/", ""},
    {"\"\\", "<>&", NULL, "\\u00", true},
    {"\"\\", "<>&'=", NULL, "\\u00", true},
    {"\\", "<>&'+\"`", NULL, "\\u00"},
    /* URLs: a query, in either case, and a path. */
    {"", NULL, "-._~", "%"},
    {"", NULL, "-._~", "%", true},
    {"", NULL, "-._~/", "%"},
};

static void add_spelled(struct scrub *scrub, const struct secret *secret,
                        const struct spelling *spelling)
{
    AUTO_BUF text = buf_with_max(strlen("\\u0000") * SECRET_VALUE_MAX + 1);
    for (const unsigned char *at = (const unsigned char *)secret->value; *at; at++) {
        bool in_hex = spelling->in_hex ? strchr(spelling->in_hex, *at) != NULL
                                       : !isalnum(*at) && !strchr(spelling->all_in_hex_but, *at);
        if (strchr(spelling->after_backslash, *at))
            buf_add_text(&text, "\\");
        if (in_hex)
            buf_printf(&text, spelling->lower_case ? "%s%02x" : "%s%02X", spelling->prefix, *at);
        else
            buf_add(&text, at, 1);
    }
    add(scrub, buf_bytes(&text), secret->placeholder);
}

/* The characters that the value alone decides, when `before` bytes of their group are another's. */
static void add_base64(struct scrub *scrub, const struct secret *secret, size_t before, int variant)
{
    AUTO_FREE char *shifted = mem_printf("%*s%s", (int)before, "", secret->value);
    size_t len = strlen(shifted), size = sodium_base64_encoded_len(len, variant);
    AUTO_FREE char *text = mem_alloc(size);
    sodium_bin2base64(text, size, (const unsigned char *)shifted, len, variant);
    size_t start = (8 * before + 5) / 6;
    add(scrub, (struct bytes){text + start, 8 * len / 6 - start}, secret->placeholder);
}

void scrub_add_secret(struct scrub *scrub, const struct secret *secret)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        add_spelled(scrub, secret, &spellings[i]);
    for (size_t before = 0; before < 3 && strlen(secret->value) >= ENCODED_MIN; before++) {
        add_base64(scrub, secret, before, sodium_base64_VARIANT_ORIGINAL);
        add_base64(scrub, secret, before, sodium_base64_VARIANT_URLSAFE);
    }
}

static void pattern_free(struct scrub_pattern *pattern)
{
    free(pattern->text);
    free(pattern->instead);
}

void scrub_set_credentials(struct scrub *scrub, struct bytes sent, struct bytes instead)
{
    struct scrub_pattern pattern = pattern_of(sent, instead);
    pattern.passing = true;
    for (size_t i = 0; i < scrub->count; i++) {
        if (scrub->patterns[i].passing) {
            pattern_free(&scrub->patterns[i]);
            scrub->patterns[i] = pattern;
            return;
        }
    }
    append(scrub, pattern);
}

void scrub_free(struct scrub *scrub)
{
    for (size_t i = 0; i < scrub->count; i++)
        pattern_free(&scrub->patterns[i]);
    free(scrub->patterns);
    buf_free(&scrub->held);
    *scrub = (struct scrub){0};
}

static lanes starts_at(const struct scrub_pattern *pattern, const char *at)
{
    lanes here, next;
    memcpy(&here, at, sizeof here);
    memcpy(&next, at + 1, sizeof next);
    return (lanes)((here == pattern->first) & (next == pattern->second));
}

/* Could a pattern start in the block at `at`? It reads one byte more. */
static bool may_start_in(const struct scrub *scrub, const char *at)
{
    const size_t step = sizeof(lanes);
    lanes hits = {0};
    for (const struct scrub_pattern *each = scrub->patterns; each < scrub->patterns + scrub->count;
         each++) {
        if (each->is_twin)
            continue;
        if (each->telltale > 1)
            hits |= starts_at(each, at) | starts_at(each, at + step) |
                    starts_at(each, at + 2 * step) | starts_at(each, at + 3 * step);
        else if (memchr(at, each->text[0], BLOCK))
            return true;
    }
    uint64_t halves[2];
    memcpy(halves, &hits, sizeof halves);
    return halves[0] | halves[1];
}

static bool has_control(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (iscntrl((unsigned char)text.data[i]))
            return true;
    return false;
}

/* The longest pattern that `rest` starts with. Sets `*unsure` if more bytes could change that. */
static const struct scrub_pattern *find_at(const struct scrub *scrub, struct bytes rest,
                                           bool *unsure)
{
    const struct scrub_pattern *found = NULL;
    for (size_t i = 0; i < scrub->count; i++) {
        const struct scrub_pattern *pattern = &scrub->patterns[i];
        size_t known = rest.len < pattern->telltale ? rest.len : pattern->telltale;
        if (rest.data[0] != pattern->text[0] || memcmp(rest.data, pattern->text, known) != 0)
            continue;
        if (rest.len < pattern->len)
            *unsure = *unsure || !has_control(rest);
        else if (sodium_memcmp(rest.data, pattern->text, pattern->len) == 0 &&
                 (!found || pattern->len > found->len))
            found = pattern;
    }
    return found;
}

/* Returns how much of `text` it has dealt with. */
static size_t replace(const struct scrub *scrub, struct bytes text, bool last, struct buf *out)
{
    size_t copied = 0, at = scrub->count ? 0 : text.len;
    for (size_t suspect = 0; at < text.len;) {
        if (at >= suspect) {
            while (text.len - at > BLOCK && !may_start_in(scrub, text.data + at))
                at += BLOCK;
            suspect = at + BLOCK;
        }
        bool unsure = false;
        const struct scrub_pattern *found =
            find_at(scrub, (struct bytes){text.data + at, text.len - at}, &unsure);
        if (unsure && !last)
            break;
        if (found) {
            buf_add(out, text.data + copied, at - copied);
            buf_add_text(out, found->instead);
            copied = at + found->len;
        }
        at += found ? found->len : 1;
    }
    buf_add(out, text.data + copied, at - copied);
    return at;
}

void scrub_pass(struct scrub *scrub, struct bytes data, bool last, struct buf *out)
{
    struct buf *held = &scrub->held;
    if (held->len) {
        out->overflowed |= buf_add(held, data.data, data.len) < 0;
        buf_consume(held, replace(scrub, buf_bytes(held), last, out));
        return;
    }
    size_t used = replace(scrub, data, last, out);
    if (used < data.len)
        buf_add(held, data.data + used, data.len - used);
}

void scrub_whole(const struct scrub *scrub, struct bytes text, struct buf *out)
{
    replace(scrub, text, true, out);
}
