#include "snapshot/description.h"

#include "base/text.h"

#include <stddef.h>
#include <string.h>

#define MAGIC "fumehood-snapshot "

/* Each reader gets a value that is not null, and says whether it will do. */
struct type {
    bool (*read)(json_t *value, void *field);
    json_t *(*write)(const void *field);
    void (*free)(void *field);
};

/* Paths and variables may be any bytes. */
static bool read_text(json_t *value, void *field)
{
    return json_is_string(value) && (*(char **)field = text_unspell_name(json_string_value(value)));
}

static json_t *write_text(const void *field)
{
    const char *text = *(char *const *)field;
    return text ? codec_json_path(bytes_of(text)) : json_null();
}

static bool read_list(json_t *value, void *field)
{
    if (!json_is_array(value))
        return false;
    for (size_t i = 0; i < json_array_size(value); i++) {
        char *item;
        if (!read_text(json_array_get(value, i), &item))
            return false;
        strlist_push(field, item);
    }
    return true;
}

static json_t *write_list(const void *field)
{
    const struct strlist *list = field;
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, write_text(&list->items[i]));
    return array;
}

static void free_list(void *field)
{
    strlist_free(field);
}

static bool read_count(json_t *value, void *field)
{
    *(uint64_t *)field = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static json_t *write_count(const void *field)
{
    return json_integer((json_int_t)(*(const uint64_t *)field & INT64_MAX));
}

static bool read_object(json_t *value, void *field)
{
    *(json_t **)field = json_incref(value);
    return json_is_object(value);
}

static json_t *write_object(const void *field)
{
    json_t *object = *(json_t *const *)field;
    return object ? json_incref(object) : json_null();
}

static void free_object(void *field)
{
    json_decref(*(json_t **)field);
}

static bool read_part(json_t *value, void *field)
{
    struct snapshot_part *part = field;
    const char *sum = json_string_value(json_object_get(value, "xxh128"));
    if (!sum || strlen(sum) != PART_SUM_SIZE - 1)
        return false;
    memcpy(part->sum, sum, PART_SUM_SIZE);
    return read_count(json_object_get(value, "size"), &part->size);
}

static json_t *write_part(const void *field)
{
    const struct snapshot_part *part = field;
    return part->sum[0]
               ? json_pack("{so ss}", "size", write_count(&part->size), "xxh128", part->sum)
               : json_null();
}

static const struct type text_type = {read_text, write_text, mem_free_at};
static const struct type list_type = {read_list, write_list, free_list};
static const struct type count_type = {read_count, write_count};
static const struct type object_type = {read_object, write_object, free_object};
static const struct type part_type = {read_part, write_part};

#define FIELD(name) #name, offsetof(struct snapshot_description, name)
static const struct field {
    const char *name;
    size_t offset;
    const struct type *type;
    bool is_required;
} fields[] = {
    {FIELD(id), &text_type, true},
    {FIELD(tenant), &text_type},
    {FIELD(session_id), &text_type, true},
    {FIELD(created), &text_type, true},
    {FIELD(agent_id), &text_type},
    {FIELD(metadata), &object_type},
    {FIELD(template), &text_type},
    {FIELD(name), &text_type},
    {FIELD(env), &list_type},
    {FIELD(steps), &count_type},
    {FIELD(marks), &count_type},
    {FIELD(workspace), &text_type, true},
    {FIELD(work_dir), &text_type},
    {FIELD(change_set), &text_type},
    {FIELD(folders), &list_type},
    {FIELD(shells), &list_type},
    {FIELD(names), &list_type},
    {FIELD(files), &part_type, true},
    {FIELD(image), &part_type},
    {FIELD(no_image), &text_type},
    {FIELD(interpreter), &text_type},
    {FIELD(warnings), &list_type},
    {FIELD(policy), &object_type},
    {FIELD(session), &object_type},
    {FIELD(attachment), &text_type},
    {FIELD(expires), &count_type},
};
#undef FIELD

void snapshot_description_free(struct snapshot_description *description)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (field->type->free)
            field->type->free((char *)description + field->offset);
    *description = (struct snapshot_description){0};
}

int snapshot_description_write(const struct snapshot_description *description, struct buf *text)
{
    json_auto_t *object = json_object();
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        json_object_set_new(object, field->name,
                            field->type->write((const char *)description + field->offset));
    AUTO_BUF body = buf_with_max(text->max);
    codec_add_json(&body, object);
    buf_add_text(&body, "\n");
    char sum[PART_SUM_SIZE];
    part_sum(sum, buf_bytes(&body));
    buf_printf(text, MAGIC "%d %s\n", SNAPSHOT_FORMAT, sum);
    buf_add(text, body.data, body.len);
    return body.overflowed || text->overflowed ? -EMSGSIZE : 0;
}

/* Leaves the body in `text`. */
static int read_head(struct bytes *text, struct err *err)
{
    const char *end = text->len ? memchr(text->data, '\n', text->len) : NULL;
    AUTO_FREE char *line = mem_copy(text->data, end ? (size_t)(end - text->data) : 0);
    if (!end || !text_starts(line, MAGIC))
        return err_refuse(err, ERR_INVALID, "it is damaged: its manifest has no first line");
    char *rest, sum[PART_SUM_SIZE];
    unsigned long format = strtoul(line + strlen(MAGIC), &rest, 10);
    if (format > SNAPSHOT_FORMAT)
        return err_refuse(err, ERR_INVALID,
                          "it has format %lu, from a later release; this one reads up to %d",
                          format, SNAPSHOT_FORMAT);
    *text = (struct bytes){end + 1, text->len - (size_t)(end + 1 - text->data)};
    part_sum(sum, *text);
    if (!format || *rest != ' ' || strcmp(rest + 1, sum) != 0)
        return err_refuse(err, ERR_INVALID, "it is damaged: its manifest fails its checksum");
    return 0;
}

int snapshot_description_read(struct bytes text, struct snapshot_description *out, struct err *err)
{
    *out = (struct snapshot_description){0};
    int rc = read_head(&text, err);
    if (rc < 0)
        return rc;
    json_auto_t *object = json_loadb(text.data, text.len, JSON_REJECT_DUPLICATES, NULL);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        json_t *value = json_object_get(object, field->name);
        if (!value || json_is_null(value) ? field->is_required
                                          : !field->type->read(value, (char *)out + field->offset))
            return err_refuse(err, ERR_INVALID, "it is damaged: its manifest has no valid '%s'",
                              field->name);
    }
    return 0;
}

json_t *snapshot_description_show(const struct snapshot_description *description)
{
    uint64_t size = description->files.size + description->image.size;
    return json_pack(
        "{so so so so sb so so so so* so*}", "snapshot_id", codec_json_string(description->id),
        "session_id", codec_json_string(description->session_id), "created",
        codec_json_string(description->created), "size", write_count(&size), "has_variables",
        description->image.sum[0] != '\0', "agent_id", codec_json_string(description->agent_id),
        "metadata", description->metadata ? json_incref(description->metadata) : json_object(),
        "warnings", write_list(&description->warnings), "template",
        description->template ? codec_json_string(description->template) : NULL, "name",
        description->name ? codec_json_string(description->name) : NULL);
}
