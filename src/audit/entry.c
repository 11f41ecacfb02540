#include "audit/entry.h"

#include "audit/facts.h"
#include "audit/stamp.h"

#include <endian.h>
#include <jansson.h>
#include <stddef.h>
#include <string.h>

#define DEPTH_MAX 32

const char *const status_names[STATUS_COUNT] = {
    "ok",        "error",          "rejected",    "timeout", "limit",
    "cancelled", "internal_error", "interrupted", "other",
};

#define FIELD(key, member)                                                                         \
    {                                                                                              \
        "\"" key "\"", sizeof(key) + 1, offsetof(struct entry, member)                             \
    }

static const struct {
    const char *key;
    size_t len;
    size_t offset;
} fields[] = {
    FIELD("request_id", request_id),
    FIELD("timestamp", timestamp),
    FIELD("tenant", tenant),
    FIELD("agent_id", agent_id),
    FIELD("session_id", session_id),
    FIELD("language", language),
    FIELD("code_hash", code_hash),
    FIELD("code_sha256", code_sha256),
    FIELD("status", status_name),
    FIELD("exit_code", exit_code),
    FIELD("duration_ms", duration_ms),
    FIELD("stdout_bytes", stdout_bytes),
    FIELD("stderr_bytes", stderr_bytes),
    FIELD("error", error),
    FIELD("validator_violations", violations),
    FIELD("denials", denials),
    FIELD("touched", touched),
    FIELD("reason", reason),
    FIELD("limit", limit),
    FIELD("usage", usage),
    FIELD("metadata", metadata),
    FIELD("trace_id", trace_id),
};

/* After a failure, `at == end` tells that the text was only cut short. */
struct cursor {
    const char *at;
    const char *end;
    bool unprintable;
};

typedef void member_visitor(void *context, struct bytes key, struct bytes value);

static bool skip_value(struct cursor *cursor, unsigned depth);

static char peek(const struct cursor *cursor)
{
    return cursor->at < cursor->end ? *cursor->at : '\0';
}

static bool take(struct cursor *cursor, char wanted)
{
    bool found = peek(cursor) == wanted;
    cursor->at += found;
    return found;
}

static void skip_space(struct cursor *cursor)
{
    for (char next; (next = peek(cursor)) <= ' ' && (next == ' ' || next == '\t'); cursor->at++)
        cursor->unprintable |= next == '\t';
}

static bool take_one_of(struct cursor *cursor, const char *set)
{
    bool found = peek(cursor) && strchr(set, *cursor->at);
    cursor->at += found;
    return found;
}

/* Eight bytes at a time, up to a quote, a backslash, or what is not printable ASCII. */
static inline const char *skip_plain_text(const char *at, const char *end)
{
    const uint64_t ones = 0x0101010101010101, tops = ones << 7;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        word = le64toh(word);
        uint64_t stops = (((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) |
                          (word - ones * ' ') | (word + ones) | word) &
                         tops;
        if (stops)
            return at + __builtin_ctzll(stops) / 8;
    }
    return at;
}

static bool skip_escape(struct cursor *cursor)
{
    if (!take(cursor, 'u'))
        return take_one_of(cursor, "\"\\/bfnrt");
    for (int i = 0; i < 4; i++)
        if (!take_one_of(cursor, "0123456789abcdefABCDEF"))
            return false;
    return true;
}

static bool skip_rest_of_string(struct cursor *cursor)
{
    for (;;) {
        cursor->at = skip_plain_text(cursor->at, cursor->end);
        unsigned char next = (unsigned char)peek(cursor);
        if (next < ' ')
            return false;
        cursor->at++;
        if (next == '"')
            return true;
        cursor->unprintable |= next > '~';
        if (next == '\\' && !skip_escape(cursor))
            return false;
    }
}

/* Most of a log is short, plain strings, which this takes without a call. */
static inline bool skip_string(struct cursor *cursor)
{
    if (peek(cursor) != '"')
        return false;
    cursor->at = skip_plain_text(cursor->at + 1, cursor->end);
    return take(cursor, '"') || skip_rest_of_string(cursor);
}

static bool skip_digits(struct cursor *cursor)
{
    const char *start = cursor->at;
    while (peek(cursor) >= '0' && peek(cursor) <= '9')
        cursor->at++;
    return cursor->at > start;
}

static bool skip_number(struct cursor *cursor)
{
    take(cursor, '-');
    if ((!take(cursor, '0') && !skip_digits(cursor)) || (take(cursor, '.') && !skip_digits(cursor)))
        return false;
    if (!take(cursor, 'e') && !take(cursor, 'E'))
        return true;
    take_one_of(cursor, "+-");
    return skip_digits(cursor);
}

static bool skip_word(struct cursor *cursor, const char *word)
{
    while (*word && take(cursor, *word))
        word++;
    return !*word;
}

static bool skip_array(struct cursor *cursor, unsigned depth)
{
    cursor->at++;
    skip_space(cursor);
    if (take(cursor, ']'))
        return true;
    do {
        skip_space(cursor);
        if (!skip_value(cursor, depth + 1))
            return false;
        skip_space(cursor);
    } while (take(cursor, ','));
    return take(cursor, ']');
}

static bool walk_object(struct cursor *cursor, unsigned depth, member_visitor *visit, void *context)
{
    if (!take(cursor, '{'))
        return false;
    skip_space(cursor);
    if (take(cursor, '}'))
        return true;
    do {
        skip_space(cursor);
        const char *key = cursor->at;
        if (!skip_string(cursor))
            return false;
        size_t key_len = (size_t)(cursor->at - key);
        skip_space(cursor);
        if (!take(cursor, ':'))
            return false;
        skip_space(cursor);
        const char *value = cursor->at;
        if (peek(cursor) == '"' ? !skip_string(cursor) : !skip_value(cursor, depth + 1))
            return false;
        if (visit)
            visit(context, (struct bytes){key, key_len},
                  (struct bytes){value, (size_t)(cursor->at - value)});
        skip_space(cursor);
    } while (take(cursor, ','));
    return take(cursor, '}');
}

static bool skip_value(struct cursor *cursor, unsigned depth)
{
    switch (depth > DEPTH_MAX ? '\0' : peek(cursor)) {
    case '\0':
        return false;
    case '"':
        return skip_string(cursor);
    case '{':
        return walk_object(cursor, depth, NULL, NULL);
    case '[':
        return skip_array(cursor, depth);
    case 't':
        return skip_word(cursor, "true");
    case 'f':
        return skip_word(cursor, "false");
    case 'n':
        return skip_word(cursor, "null");
    default:
        return skip_number(cursor);
    }
}

static void note_field(void *entry, struct bytes key, struct bytes value)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (key.len == fields[i].len && key.data[1] == fields[i].key[1] &&
            memcmp(key.data, fields[i].key, key.len) == 0) {
            *(struct bytes *)((char *)entry + fields[i].offset) = value;
            return;
        }
    }
}

static struct bytes unquoted(struct bytes value)
{
    return value.len && value.data[0] == '"' ? (struct bytes){value.data + 1, value.len - 2}
                                             : bytes_of("");
}

enum entry_kind entry_scan(struct bytes line, struct entry *entry)
{
    *entry = (struct entry){.line = line};
    /* After a power cut, what never reached the disk can read as NULs. */
    struct cursor cursor = {line.data, line.data + line.len};
    while (cursor.end > cursor.at && !cursor.end[-1])
        cursor.end--;
    if (!walk_object(&cursor, 0, note_field, entry))
        return cursor.at == cursor.end ? ENTRY_TORN : ENTRY_FOREIGN;
    skip_space(&cursor);
    if (cursor.at != line.data + line.len || !entry->status_name.len ||
        !stamp_parse(unquoted(entry->timestamp), &entry->time_ms))
        return ENTRY_FOREIGN;
    entry->is_printable = !cursor.unprintable;
    while (entry->status < STATUS_OTHER &&
           !bytes_equal(unquoted(entry->status_name), status_names[entry->status]))
        entry->status++;
    return ENTRY_RECORD;
}

bool entry_is_run(const struct entry *entry)
{
    /* The first release had one action, and no `touched`. */
    return !entry->touched.len && !bytes_equal(unquoted(entry->language), AUDIT_SESSION_END);
}

bool entry_failed(const struct entry *entry)
{
    return entry->status != STATUS_OK && entry->status != STATUS_REJECTED &&
           entry->status != STATUS_CANCELLED;
}

struct bytes entry_text(struct bytes value, struct buf *scratch)
{
    struct bytes text = unquoted(value);
    if (!memchr(text.data, '\\', text.len))
        return text;
    json_t *string = json_loadb(value.data, value.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    buf_truncate(scratch, 0);
    if (string && buf_add(scratch, json_string_value(string), json_string_length(string)) == 0)
        text = buf_bytes(scratch);
    json_decref(string);
    return text;
}

/* Not strtod(), whose exactness costs a tenth of a whole pass. */
double entry_number(struct bytes value)
{
    if (!value.len || value.data[0] < '0' || value.data[0] > '9')
        return -1;
    double digits = 0, divisor = 1;
    bool in_fraction = false;
    size_t i = 0;
    for (; i < value.len && (value.data[i] | 0x20) != 'e'; i++) {
        divisor *= in_fraction ? 10 : 1;
        in_fraction |= value.data[i] == '.';
        digits = value.data[i] == '.' ? digits : digits * 10 + (value.data[i] - '0');
    }
    /* The line goes on after a value, so strtod() stops within it. */
    double number = i < value.len ? strtod(value.data, NULL) : digits / divisor;
    return number < 1e18 ? number : 1e18;
}

bool entry_next_item(struct bytes *list, struct bytes *item)
{
    if (!list->len)
        return false;
    struct cursor cursor = {list->data, list->data + list->len};
    if (!take(&cursor, '[') && !take(&cursor, ','))
        return false;
    skip_space(&cursor);
    item->data = cursor.at;
    if (!skip_value(&cursor, 0))
        return false;
    item->len = (size_t)(cursor.at - item->data);
    skip_space(&cursor);
    *list = (struct bytes){cursor.at, (size_t)(cursor.end - cursor.at)};
    return true;
}

struct search {
    const char *key;
    struct bytes found;
};

static void note_member(void *context, struct bytes key, struct bytes value)
{
    struct search *search = context;
    if (bytes_equal(unquoted(key), search->key))
        search->found = value;
}

struct bytes entry_member(struct bytes object, const char *key)
{
    struct search search = {key, {0}};
    struct cursor cursor = {object.data, object.data + object.len};
    walk_object(&cursor, 0, note_member, &search);
    return search.found;
}
