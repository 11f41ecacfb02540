#include "policy/records.h"

#include "policy/amounts.h"
#include "policy/spelling.h"

#include <string.h>

enum { WORDS_MAX = 256, WORD_LEN_MAX = 4096 };

static void *place_of(const struct record_field *field, const void *record)
{
    return (char *)record + field->offset;
}

static char *read_word(const struct record_field *field, const json_t *value, const char *base_dir,
                       struct err *err)
{
    AUTO_FREE char *text = policy_scalar_text(value);
    if (text && strlen(text) <= WORD_LEN_MAX)
        return field->normalize(text, base_dir, err);
    err_set(err, -EINVAL, "expected text of at most %d bytes", WORD_LEN_MAX);
    return NULL;
}

static int read_field(const struct record_field *field, const json_t *value, const char *base_dir,
                      void *place, struct err *err)
{
    if (field->single) {
        mem_free_at(place);
        return (*(char **)place = read_word(field, value, base_dir, err)) ? 0 : -EINVAL;
    }
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    /* A list that is left out means all, so an empty one must not pass for that. */
    if (!count || count > WORDS_MAX)
        return err_set(err, -EINVAL, "the list takes 1 to %d entries", WORDS_MAX);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        AUTO_FREE char *word = read_word(field, item, base_dir, err);
        if (!word)
            return -EINVAL;
        strlist_add_unique(place, word);
    }
    return 0;
}

/* No error quotes what was typed, which may be a secret's value. */
static int refuse_shape(const struct record_field *fields, struct err *err)
{
    AUTO_STRLIST names = {0};
    for (; fields->name; fields++)
        strlist_add(&names, fields->name);
    AUTO_FREE char *all = strlist_join(&names, ", ");
    return err_set(err, -EINVAL, "expected a map with no keys but %s", all);
}

int record_read(const struct record_field *fields, const json_t *map, const char *base_dir,
                void *record, struct err *err)
{
    if (!json_is_object(map))
        return refuse_shape(fields, err);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)map, name, value)
    {
        const struct record_field *field = fields;
        while (field->name && !spelling_same(name, field->name))
            field++;
        if (!field->name)
            return refuse_shape(fields, err);
        if (read_field(field, value, base_dir, place_of(field, record), err) < 0)
            return err_wrap(err, -EINVAL, "%s", field->name);
    }
    return 0;
}

json_t *record_write(const struct record_field *fields, const void *record)
{
    json_t *map = json_object();
    for (const struct record_field *field = fields; field->name; field++) {
        char *const *text = place_of(field, record);
        const struct strlist *list = place_of(field, record);
        if (field->single ? !*text : !list->count)
            continue;
        json_t *value = field->single ? codec_json_string(*text) : json_array();
        for (size_t i = 0; !field->single && i < list->count; i++)
            json_array_append_new(value, codec_json_string(list->items[i]));
        json_object_set_new(map, field->name, value);
    }
    return map;
}

void record_unshare(const struct record_field *fields, void *record)
{
    for (const struct record_field *field = fields; field->name; field++) {
        void *place = place_of(field, record);
        if (field->single) {
            *(char **)place = mem_strdup(*(char **)place);
        } else {
            struct strlist own = {0};
            strlist_add_all(&own, place);
            *(struct strlist *)place = own;
        }
    }
}

void record_free(const struct record_field *fields, void *record)
{
    for (const struct record_field *field = fields; field->name; field++)
        if (field->single)
            mem_free_at(place_of(field, record));
        else
            strlist_free(place_of(field, record));
}
