#include "planner/indexes/toml.h"

#include "base/strlist.h"
#include "base/text.h"

#include <string.h>

#define BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define STRING_MAX MIB

enum { DEPTH_MAX = 32 };

struct reader {
    const char *at;
    unsigned depth;
};

static void skip_spaces(struct reader *reader)
{
    reader->at += strspn(reader->at, " \t");
}

/* Comments and line ends too. */
static void skip_lines(struct reader *reader)
{
    for (;;) {
        reader->at += strspn(reader->at, " \t\r\n");
        if (*reader->at != '#')
            return;
        reader->at += strcspn(reader->at, "\n");
    }
}

static bool take(struct reader *reader, const char *text)
{
    bool there = strncmp(reader->at, text, strlen(text)) == 0;
    reader->at += there ? strlen(text) : 0;
    return there;
}

static bool read_code_point(struct reader *reader, size_t digits, struct buf *into)
{
    char hex[9] = "";
    if (strspn(reader->at, "0123456789abcdefABCDEF") < digits)
        return false;
    memcpy(hex, reader->at, digits);
    reader->at += digits;
    unsigned long point = strtoul(hex, NULL, 16);
    int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
    char first = (char)(more ? (0xff80U >> more & 0xff) | point >> 6 * more : point);
    buf_add(into, &first, 1);
    while (more--)
        buf_add(into, &(char){(char)(0x80 | (point >> 6 * more & 0x3f))}, 1);
    return point > 0 && point <= 0x10ffff;
}

static bool read_escape(struct reader *reader, bool multiline, struct buf *into)
{
    static const char letters[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
    char letter = *reader->at;
    if (!letter)
        return false;
    if (multiline && strchr(" \t\r\n", letter)) {
        reader->at += strspn(reader->at, " \t\r\n");
        return true;
    }
    reader->at++;
    if (letter == 'x' || letter == 'u' || letter == 'U')
        return read_code_point(reader, letter == 'x' ? 2 : letter == 'u' ? 4 : 8, into);
    const char *found = strchr(letters, letter);
    return found && buf_add(into, &meanings[found - letters], 1) == 0;
}

static char *read_string(struct reader *reader)
{
    char quote = *reader->at, three[] = {quote, quote, quote, '\0'};
    bool multiline = take(reader, three);
    if (!multiline)
        reader->at++;
    else if (!take(reader, "\n"))
        take(reader, "\r\n");
    AUTO_BUF text = buf_with_max(STRING_MAX);
    for (;;) {
        /* Of more than three quotes in a row, the last three end it. */
        bool has_more = multiline && strncmp(reader->at, three, 3) == 0 && reader->at[3] == quote;
        if (!has_more && take(reader, multiline ? three : three + 2))
            return text_is_utf8(buf_text(&text), text.len) ? mem_strdup(buf_text(&text)) : NULL;
        char c = *reader->at;
        if (!c || (c == '\n' && !multiline))
            return NULL;
        reader->at++;
        if (c == '\\' && quote == '"' ? !read_escape(reader, multiline, &text)
                                      : buf_add(&text, &c, 1) < 0)
            return NULL;
    }
}

static bool read_key(struct reader *reader, struct strlist *parts)
{
    do {
        skip_spaces(reader);
        size_t len = strspn(reader->at, BARE_KEY);
        char *part = len                                         ? mem_copy(reader->at, len)
                     : *reader->at == '"' || *reader->at == '\'' ? read_string(reader)
                                                                 : NULL;
        if (!part)
            return false;
        strlist_push(parts, part);
        reader->at += len;
        skip_spaces(reader);
    } while (parts->count < DEPTH_MAX && take(reader, "."));
    return true;
}

/* Makes what is missing. Of an array of tables it takes the last. NULL if a value is in the way. */
static json_t *descend(json_t *table, const struct strlist *parts, size_t count)
{
    for (size_t i = 0; i < count && json_is_object(table); i++) {
        if (!json_object_get(table, parts->items[i]))
            json_object_set_new(table, parts->items[i], json_object());
        table = json_object_get(table, parts->items[i]);
        if (json_is_array(table))
            table = json_array_get(table, json_array_size(table) - 1);
    }
    return json_is_object(table) ? table : NULL;
}

static json_t *read_value(struct reader *reader);

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static bool read_pair(struct reader *reader, json_t *table)
{
    AUTO_STRLIST parts = {0};
    if (!read_key(reader, &parts) || !take(reader, "="))
        return false;
    skip_spaces(reader);
    json_t *holder = descend(table, &parts, parts.count - 1);
    return holder &&
           json_object_set_new(holder, parts.items[parts.count - 1], read_value(reader)) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static json_t *read_items(struct reader *reader, bool is_table)
{
    json_auto_t *items = is_table ? json_object() : json_array();
    for (bool may_go_on = true;; may_go_on = take(reader, ",")) {
        skip_lines(reader);
        if (take(reader, is_table ? "}" : "]"))
            return json_incref(items);
        if (!may_go_on || (is_table ? !read_pair(reader, items)
                                    : json_array_append_new(items, read_value(reader)) < 0))
            return NULL;
        skip_lines(reader);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static json_t *read_value(struct reader *reader)
{
    char first = *reader->at;
    if (first == '"' || first == '\'') {
        AUTO_FREE char *text = read_string(reader);
        return text ? json_string(text) : NULL;
    }
    if (take(reader, "[") || take(reader, "{")) {
        json_t *items = ++reader->depth < DEPTH_MAX ? read_items(reader, first == '{') : NULL;
        reader->depth--;
        return items;
    }
    if (take(reader, "true") || take(reader, "false"))
        return json_boolean(first == 't');
    if (!first || !strchr("0123456789+-in", first))
        return NULL;
    reader->at += strspn(reader->at, "0123456789abcdefABCDEFinoxtzTZ_+-.: ");
    return json_null();
}

/* Returns the table that the following pairs belong to. */
static json_t *read_heading(struct reader *reader, json_t *root)
{
    AUTO_STRLIST parts = {0};
    bool is_array = take(reader, "[");
    if (!read_key(reader, &parts) || !take(reader, is_array ? "]]" : "]"))
        return NULL;
    json_t *holder = descend(root, &parts, parts.count - 1);
    const char *name = parts.items[parts.count - 1];
    if (is_array && holder && !json_object_get(holder, name))
        json_object_set_new(holder, name, json_array());
    if (is_array && json_array_append_new(json_object_get(holder, name), json_object()) < 0)
        return NULL;
    return descend(root, &parts, parts.count);
}

json_t *toml_parse(const char *text, struct err *err)
{
    struct reader reader = {text};
    json_auto_t *root = json_object();
    json_t *table = root;
    for (skip_lines(&reader); *reader.at; skip_lines(&reader)) {
        bool good = take(&reader, "[") ? (table = read_heading(&reader, root)) != NULL
                                       : read_pair(&reader, table);
        skip_spaces(&reader);
        if (good && strchr("#\r\n", *reader.at))
            continue;
        size_t line = 1;
        for (const char *c = text; c < reader.at; c++)
            line += *c == '\n';
        err_set(err, -EINVAL, "line %zu is not TOML", line);
        return NULL;
    }
    return json_incref(root);
}
