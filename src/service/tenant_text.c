#include "service/tenant_text.h"

#include "policy/spelling.h"

#include <errno.h>
#include <string.h>
#include <yaml.h>

struct encoding {
    const char *mark;
    size_t width;    /* of a code unit */
    size_t ascii_at; /* which of its bytes holds an ASCII character */
};

static const struct encoding encodings[] = {
    {"\xef\xbb\xbf", 1}, {"\xff\xfe", 2, 0}, {"\xfe\xff", 2, 1}, {"", 1}};

/* A map, as it lies in the text. */
struct map {
    bool is_there;
    bool is_flow;
    bool has_keys;
    size_t line;     /* on which it opens */
    yaml_mark_t key; /* its last one */
    size_t end;      /* of its last value, or else of what opens it */
};

struct layout {
    struct map root, tenants;
    bool names_tenants;
};

/* One ASCII byte for each code unit, so that libyaml's places are ours, whatever the encoding. */
static char *shadow_of(struct bytes text, const struct encoding *encoding)
{
    size_t count = text.len / encoding->width;
    char *shadow = mem_alloc(count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *unit = text.data + i * encoding->width;
        char ascii = unit[encoding->ascii_at];
        bool is_wide = (ascii & 0x80) || (encoding->width == 2 && unit[!encoding->ascii_at]);
        /* libyaml refuses JSON's surrogate pairs. */
        bool is_escape = ascii == 'u' && i && shadow[i - 1] == '\\';
        shadow[i] = (char)(is_wide || is_escape ? 'n' : ascii);
    }
    return shadow;
}

/* The parser's place in the tree. */
struct walk {
    struct layout *layout;
    unsigned depth;
    unsigned nodes[3]; /* so far, in the open map of each depth */
    bool in_tenants;   /* within the root's value of that name */
};

static void note_key(struct walk *walk, const yaml_event_t *event)
{
    struct layout *layout = walk->layout;
    if (walk->depth == 1) {
        walk->in_tenants = event->type == YAML_SCALAR_EVENT &&
                           spelling_same((const char *)event->data.scalar.value, "tenants");
        layout->names_tenants |= walk->in_tenants;
    }
    struct map *map = walk->depth == 1 ? &layout->root : walk->in_tenants ? &layout->tenants : NULL;
    if (map) {
        map->has_keys = true;
        map->key = event->start_mark;
    }
}

static void note_event(struct walk *walk, const yaml_event_t *event)
{
    struct layout *layout = walk->layout;
    bool opens =
        event->type == YAML_MAPPING_START_EVENT || event->type == YAML_SEQUENCE_START_EVENT;
    bool closes = event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT;
    if (!opens && !closes && event->type != YAML_SCALAR_EVENT)
        return;
    if (!closes && (walk->depth == 1 || walk->depth == 2) && walk->nodes[walk->depth]++ % 2 == 0)
        note_key(walk, event);
    struct map *opened = walk->depth == 0                       ? &layout->root
                         : walk->depth == 1 && walk->in_tenants ? &layout->tenants
                                                                : NULL;
    if (opened && event->type == YAML_MAPPING_START_EVENT)
        *opened = (struct map){true, event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE,
                               .line = event->start_mark.line};
    walk->depth += opens - closes;
    if (opens && walk->depth < COUNT_OF(walk->nodes))
        walk->nodes[walk->depth] = 0;
    /* The end of a block has no text, and is placed at whatever comes next. */
    if (closes && event->end_mark.index == event->start_mark.index)
        return;
    if (walk->depth >= 1)
        layout->root.end = event->end_mark.index;
    if (walk->in_tenants && (walk->depth >= 2 || !layout->tenants.is_there))
        layout->tenants.end = event->end_mark.index;
}

static bool read_layout(const char *shadow, struct layout *layout)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_string(&parser, (const unsigned char *)shadow, strlen(shadow));
    struct walk walk = {layout};
    bool whole = false;
    for (yaml_event_t event; !whole && yaml_parser_parse(&parser, &event);) {
        note_event(&walk, &event);
        whole = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return whole;
}

static bool starts_line(const char *shadow, size_t at)
{
    return !at || shadow[at - 1] == '\n' || (shadow[at - 1] == '\r' && shadow[at] != '\n');
}

static size_t next_line(const char *shadow, size_t at)
{
    at += strcspn(shadow + at, "\r\n");
    at += shadow[at] == '\r';
    return at + (shadow[at] == '\n');
}

/* After the line that has `end`, and the comments that are indented as its own. */
static size_t line_after(const char *shadow, size_t end, size_t indent)
{
    size_t at = starts_line(shadow, end) ? end : next_line(shadow, end);
    for (size_t spaces; (spaces = strspn(shadow + at, " ")) > indent && shadow[at + spaces] == '#';)
        at = next_line(shadow, at);
    return at;
}

struct addition {
    size_t at;
    struct buf text; /* with "\n" for each line end */
};

static void add_in_flow(const char *shadow, const struct map *map, const char *member,
                        struct addition *addition)
{
    addition->at = map->end;
    if (map->has_keys && map->key.line > map->line) {
        const char *line = shadow + map->key.index - map->key.column;
        buf_printf(&addition->text, ",\n%.*s", (int)strspn(line, " \t"), line);
    } else if (map->has_keys) {
        buf_add_text(&addition->text, ", ");
    }
    buf_add_text(&addition->text, member);
}

static void add_in_block(const char *shadow, const struct layout *layout, const char *name,
                         const char *hash, struct addition *addition)
{
    int margin = (int)layout->root.key.column;
    int step = layout->tenants.has_keys ? (int)layout->tenants.key.column - margin : 2;
    step = step > 0 ? step : 2;
    addition->at = layout->names_tenants
                       ? line_after(shadow, layout->tenants.end, (size_t)margin + (size_t)step)
                   : layout->root.is_there ? line_after(shadow, layout->root.end, (size_t)margin)
                                           : strlen(shadow);
    if (!starts_line(shadow, addition->at))
        buf_add_text(&addition->text, "\n");
    if (!layout->names_tenants)
        buf_printf(&addition->text, "%*stenants:\n", margin, "");
    buf_printf(&addition->text, "%*s%s:\n%*stoken_sha256: [\"%s\"]\n", margin + step, "", name,
               margin + 2 * step, "", hash);
}

static void plan_addition(const char *shadow, const struct layout *layout, const char *name,
                          const char *hash, struct addition *addition)
{
    AUTO_FREE char *tenant = mem_printf("\"%s\": {\"token_sha256\": [\"%s\"]}", name, hash);
    AUTO_FREE char *tenants = mem_printf("\"tenants\": {%s}", tenant);
    if (layout->tenants.is_flow)
        add_in_flow(shadow, &layout->tenants, tenant, addition);
    else if (layout->root.is_flow)
        add_in_flow(shadow, &layout->root, tenants, addition);
    else
        add_in_block(shadow, layout, name, hash, addition);
}

static void add_encoded(struct buf *out, const struct encoding *encoding, struct bytes ascii)
{
    for (size_t i = 0; i < ascii.len; i++) {
        char unit[2] = {0};
        unit[encoding->ascii_at] = ascii.data[i];
        buf_add(out, unit, encoding->width);
    }
}

int tenant_text_add(struct bytes text, const char *name, const char *hash, struct buf *out)
{
    const struct encoding *encoding = encodings;
    while (strlen(encoding->mark) > text.len ||
           memcmp(text.data, encoding->mark, strlen(encoding->mark)) != 0)
        encoding++;
    size_t mark_len = strlen(encoding->mark);
    AUTO_FREE char *shadow =
        shadow_of((struct bytes){text.data + mark_len, text.len - mark_len}, encoding);
    struct layout layout = {0};
    if (!read_layout(shadow, &layout))
        return -EINVAL;
    struct addition addition = {.text = buf_with_max(out->max)};
    plan_addition(shadow, &layout, name, hash, &addition);

    size_t first_len = strcspn(shadow, "\r\n");
    struct bytes line_end =
        shadow[first_len] ? (struct bytes){shadow + first_len, next_line(shadow, 0) - first_len}
                          : bytes_of("\n");
    size_t cut = mark_len + addition.at * encoding->width;
    buf_add(out, text.data, cut);
    for (const char *next = buf_text(&addition.text); *next; next++)
        add_encoded(out, encoding, *next == '\n' ? line_end : (struct bytes){next, 1});
    buf_add(out, text.data + cut, text.len - cut);
    buf_free(&addition.text);
    return out->overflowed ? -EMSGSIZE : 0;
}
