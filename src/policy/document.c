#include "policy/document.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#define DEPTH_MAX 16

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct bytes text;
    struct document *document;
    struct err *err;
};

static char *place_of(const json_t *value, const char *key)
{
    return mem_printf("%p%s%s", (const void *)value, key ? "/" : "", key ? key : "");
}

static size_t line_now(const struct reader *reader)
{
    return reader->event.start_mark.line + 1;
}

static void note_line(struct reader *reader, const json_t *value, const char *key)
{
    AUTO_FREE char *place = place_of(value, key);
    json_object_set_new_nocheck(reader->document->lines, place,
                                json_integer((json_int_t)line_now(reader)));
}

static int refuse_at(struct reader *reader, size_t line, const char *problem)
{
    return err_set(reader->err, -EINVAL, "%s:%zu: %s", reader->document->name, line, problem);
}

static int refuse(struct reader *reader, const char *problem)
{
    return refuse_at(reader, line_now(reader), problem);
}

/* What pasting leaves behind. It is blamed for a syntax error on its own line or the next. */
static const struct {
    const char *text;
    const char *advice;
} suspects[] = {
    {"```", "remove the Markdown fence"},
    {"\xc2\xa0", "there is a no-break space here; type a plain one"},
    {" // ", "a comment begins with #, not //"},
    {"\n// ", "a comment begins with #, not //"},
};

static size_t line_at(struct bytes text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && i < text.len; i++)
        line += text.data[i] == '\n';
    return line;
}

/* The line on which `piece` first ends, or 0. */
static size_t line_of(struct bytes text, const char *piece)
{
    const char *found = memmem(text.data, text.len, piece, strlen(piece));
    return found ? line_at(text, (size_t)(found - text.data) + strlen(piece)) : 0;
}

/* libyaml's words, but for the mistakes that people make most. None of it quotes the file, which
 * may hold a password. */
static int refuse_syntax(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *context = parser->context ? parser->context : "";
    const char *problem = parser->problem ? parser->problem : "out of memory";
    size_t line = parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        line = line_at(reader->text, parser->problem_offset);
        AUTO_FREE char *text = mem_printf("%s; save the file as UTF-8 text", problem);
        return refuse_at(reader, line, text);
    }
    if (strstr(context, "alias"))
        return refuse_at(reader, line, "a value that begins with * needs quotes");
    for (size_t i = 0; i < COUNT_OF(suspects); i++) {
        size_t found = line_of(reader->text, suspects[i].text);
        if (found && (found == line || found + 1 == line))
            return refuse_at(reader, found, suspects[i].advice);
    }
    if (strstr(problem, "cannot start any token") || strstr(problem, "tab character"))
        return refuse_at(reader, line, "indent with spaces, not tabs; quote @, ` and %");
    AUTO_FREE char *text = *context ? mem_printf("%s, %s from line %zu", problem, context,
                                                 parser->context_mark.line + 1)
                                    : mem_strdup(problem);
    return refuse_at(reader, line, text);
}

static int advance(struct reader *reader)
{
    yaml_event_t *event = &reader->event;
    yaml_event_delete(event);
    if (!yaml_parser_parse(&reader->parser, event))
        return refuse_syntax(reader);
    if (event->type == YAML_ALIAS_EVENT)
        return refuse(reader, "aliases (*name) are not allowed; write the value out");
    if ((event->type == YAML_SCALAR_EVENT && event->data.scalar.tag) ||
        (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
        (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag))
        return refuse(reader, "tags (!name) are not allowed; quote a value that begins with !");
    if (event->type == YAML_SCALAR_EVENT &&
        memchr(event->data.scalar.value, '\0', event->data.scalar.length))
        return refuse(reader, "text may not hold a NUL");
    return 0;
}

static json_t *scalar_of(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
        return json_null();
    return codec_json_string(text);
}

static int read_value(struct reader *reader, unsigned depth, json_t **out);

static int read_item(struct reader *reader, unsigned depth, json_t *list)
{
    json_auto_t *item = NULL;
    if (read_value(reader, depth, &item) < 0)
        return -EINVAL;
    json_array_append(list, item);
    return 0;
}

static int read_member(struct reader *reader, unsigned depth, json_t *map)
{
    if (reader->event.type != YAML_SCALAR_EVENT)
        return refuse(reader, "a key must be text");
    AUTO_FREE char *key = mem_strdup((const char *)reader->event.data.scalar.value);
    if (json_object_get(map, key)) {
        AUTO_FREE char *problem = mem_printf("the key '%.100s' is there twice", key);
        return refuse(reader, problem);
    }
    note_line(reader, map, key);
    json_auto_t *value = NULL;
    if (advance(reader) < 0 || read_value(reader, depth, &value) < 0)
        return -EINVAL;
    return json_object_set(map, key, value) < 0 ? refuse(reader, "a key is not UTF-8") : 0;
}

/* From the value's first event to its last. `out` is the caller's to free, also after a failure. */
static int read_value(struct reader *reader, unsigned depth, json_t **out)
{
    yaml_event_type_t type = reader->event.type;
    bool map = type == YAML_MAPPING_START_EVENT;
    if (depth > DEPTH_MAX)
        return refuse(reader, "lists and maps are nested too deeply");
    *out = type == YAML_SCALAR_EVENT ? scalar_of(&reader->event)
           : map                     ? json_object()
                                     : json_array();
    if (!json_is_null(*out)) /* all nulls are one object */
        note_line(reader, *out, NULL);
    while (type != YAML_SCALAR_EVENT) {
        if (advance(reader) < 0)
            return -EINVAL;
        if (reader->event.type == (map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT))
            break;
        if ((map ? read_member : read_item)(reader, depth + 1, *out) < 0)
            return -EINVAL;
    }
    return 0;
}

static int read_stream(struct reader *reader)
{
    json_t **root = &reader->document->root;
    while (reader->event.type != YAML_STREAM_END_EVENT) {
        bool at_value = reader->event.type == YAML_DOCUMENT_START_EVENT;
        size_t line = line_now(reader);
        json_auto_t *value = NULL;
        if (advance(reader) < 0 || (at_value && read_value(reader, 0, &value) < 0))
            return -EINVAL;
        if (!value || json_is_null(value))
            continue;
        if (*root)
            return refuse_at(reader, line, "a second document begins here; there may be only one");
        *root = json_incref(value);
    }
    if (!*root)
        *root = json_object();
    return 0;
}

/* Not all JSON is YAML to libyaml: it refuses the surrogate pairs that json.dump() writes. */
static bool read_as_json(struct reader *reader, bool at_escape)
{
    struct document *document = reader->document;
    struct bytes text = reader->text;
    size_t mark = text.len >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    json_object_clear(document->lines);
    json_decref(document->root);
    document->root = json_loadb(text.data + mark, text.len - mark, JSON_REJECT_DUPLICATES, &error);
    /* Then such a pair is not the mistake. Jansson's own words would quote the file. */
    if (!document->root && at_escape && text.data[mark] == '{')
        refuse_at(reader, (size_t)error.line, "this is not valid JSON");
    return document->root != NULL;
}

int document_parse(const char *name, struct bytes text, struct document *out, struct err *err)
{
    *out = (struct document){.name = mem_strdup(name), .lines = json_object()};
    struct reader reader = {.text = text, .document = out, .err = err};
    if (!yaml_parser_initialize(&reader.parser))
        abort();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(text.len ? text.data : ""),
                                 text.len);
    int rc = read_stream(&reader);
    bool syntax = reader.parser.error != YAML_NO_ERROR;
    bool at_escape = reader.parser.problem && strstr(reader.parser.problem, "invalid Unicode");
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    if (syntax && read_as_json(&reader, at_escape))
        return 0;
    if (rc < 0)
        document_free(out);
    return rc;
}

int document_load(const char *path, struct document *out, struct err *err)
{
    AUTO_BUF text = buf_with_max(DOCUMENT_MAX);
    int rc = fd_read_file(AT_FDCWD, path, &text);
    if (rc < 0)
        return err_set(err, -EINVAL, "cannot read %s: %s", path,
                       rc == -EMSGSIZE ? "it is larger than 1MiB" : strerror(-rc));
    /* More likely a failed copy than a wish for the defaults, which may be looser. */
    if (!text.len)
        return err_set(err, -EINVAL, "%s is empty; to change nothing, write {} in it", path);
    if (document_parse(path, buf_bytes(&text), out, err) < 0)
        return -EINVAL;
    out->path = path_absolute(NULL, path);
    if (json_is_object(out->root))
        return 0;
    err_set(err, -EINVAL, "expected lines of `key: value`, with a space after the colon");
    document_blame(out, out->root, NULL, err);
    document_free(out);
    return -EINVAL;
}

void document_free(struct document *document)
{
    free(document->name);
    free(document->path);
    json_decref(document->root);
    json_decref(document->lines);
    *document = (struct document){0};
}

int document_blame(const struct document *document, const json_t *value, const char *key,
                   struct err *err)
{
    if (!document)
        return -EINVAL;
    AUTO_FREE char *place = place_of(value, key);
    json_int_t line = json_integer_value(json_object_get(document->lines, place));
    if (!line)
        return err_wrap(err, -EINVAL, "%s", document->name);
    return err_wrap(err, -EINVAL, "%s:%lld", document->name, (long long)line);
}
