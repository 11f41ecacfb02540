#include "e2b/multipart.h"

#include "base/text.h"
#include "http/parse.h"

#include <stdio.h>
#include <string.h>

/* HTML's forms escape three characters with a percent sign, and other writers use a backslash. */
static char next_char(const char **at)
{
    static const char *const escapes[] = {"\"%22", "\n%0A", "\r%0D", "\"\\\"", "\\\\\\"};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (text_starts(*at, escapes[i] + 1)) {
            *at += strlen(escapes[i] + 1);
            return escapes[i][0];
        }
    }
    return *(*at)++;
}

static char *take_value(const char **at)
{
    if (**at != '"') {
        size_t len = strcspn(*at, "; \t");
        return mem_copy((*at += len) - len, len);
    }
    char *value = mem_alloc(strlen((*at)++)), *end = value;
    while (**at && **at != '"')
        *end++ = next_char(at);
    return value;
}

/* Of a header such as `form-data; name="file"`. NULL if there is none. */
static char *find_parameter(const char *header, const char *name)
{
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " \t");
        size_t len = strcspn(at, "=;");
        bool is_it = http_is_word((struct bytes){at, len}, name);
        if (*(at += len) != '=')
            continue;
        at++;
        AUTO_FREE char *value = take_value(&at);
        if (is_it)
            return mem_take(&value);
    }
    return NULL;
}

int multipart_begin(struct multipart *reader, const char *content_type, struct err *err)
{
    AUTO_FREE char *boundary = find_parameter(content_type, "boundary");
    if (!boundary || !*boundary || strlen(boundary) > MULTIPART_BOUNDARY_MAX)
        return err_refuse(err, ERR_INVALID, "a multipart body needs a boundary of 1 to %d bytes",
                          MULTIPART_BOUNDARY_MAX);
    reader->at = MULTIPART_START;
    snprintf(reader->delimiter, sizeof reader->delimiter, "\r\n--%s", boundary);
    return 0;
}

/* The first delimiter needs no line end before it. */
static ssize_t read_start(struct multipart *reader, struct bytes input)
{
    const char *first = reader->delimiter + 2;
    if (input.len < strlen(first))
        return 0;
    bool is_there = memcmp(input.data, first, strlen(first)) == 0;
    reader->at = is_there ? MULTIPART_HEAD : MULTIPART_PREAMBLE;
    return is_there ? (ssize_t)strlen(first) : 0;
}

/* Whatever could be the start of a delimiter waits for the rest. */
static ssize_t read_content(struct multipart *reader, struct bytes input,
                            struct multipart_item *item)
{
    size_t len = strlen(reader->delimiter);
    bool counts = reader->at == MULTIPART_BODY;
    const char *found = memmem(input.data, input.len, reader->delimiter, len);
    if (found == input.data) {
        item->kind = counts ? PART_END : PART_NOTHING;
        reader->at = MULTIPART_HEAD;
        return (ssize_t)len;
    }
    size_t sure = found ? (size_t)(found - input.data) : input.len >= len ? input.len - len + 1 : 0;
    item->kind = counts && sure ? PART_DATA : PART_NOTHING;
    item->data = (struct bytes){input.data, sure};
    return (ssize_t)sure;
}

static ssize_t read_head(struct multipart *reader, struct bytes input, struct multipart_item *item,
                         struct err *err)
{
    if (input.len >= 2 && memcmp(input.data, "--", 2) == 0) {
        reader->at = MULTIPART_DONE;
        return 2;
    }
    size_t within = input.len < MULTIPART_HEAD_MAX ? input.len : MULTIPART_HEAD_MAX;
    const char *end = memmem(input.data, within, "\r\n\r\n", 4);
    if (!end && within == MULTIPART_HEAD_MAX)
        return err_refuse(err, ERR_INVALID, "a part's headers are longer than 16KiB");
    if (!end)
        return 0;
    struct http_lines lines = {.fields = {input.data, (size_t)(end + 2 - input.data)}};
    http_next_line(&lines.fields, &lines.first);
    struct bytes field = http_find_field(&lines, "Content-Disposition");
    if (!field.data || memchr(field.data, '\0', field.len))
        return err_refuse(err, ERR_INVALID, "a part needs a Content-Disposition, with no NUL");
    AUTO_FREE char *disposition = mem_copy(field.data, field.len);
    *item = (struct multipart_item){PART_BEGIN, .name = find_parameter(disposition, "name"),
                                    .filename = find_parameter(disposition, "filename")};
    reader->at = MULTIPART_BODY;
    return end + 4 - input.data;
}

ssize_t multipart_next(struct multipart *reader, struct bytes input, struct multipart_item *item,
                       struct err *err)
{
    *item = (struct multipart_item){PART_NOTHING};
    if (reader->at == MULTIPART_START) {
        ssize_t used = read_start(reader, input);
        if (reader->at != MULTIPART_PREAMBLE)
            return used;
    }
    if (reader->at == MULTIPART_DONE || !input.len)
        return (ssize_t)input.len;
    return reader->at == MULTIPART_HEAD ? read_head(reader, input, item, err)
                                        : read_content(reader, input, item);
}
