#include "service/bulk.h"

/* What one value costs, as so many bytes of a string. */
#define VALUE_WEIGHT 32

struct encoding {
    json_t *value;
    struct buf text;
    bulk_encoded *then;
    void *context;
};

/* Looks only at as much of the value as `room` pays for. */
static bool fits(json_t *value, size_t *room)
{
    size_t weight = VALUE_WEIGHT + json_string_length(value);
    if (weight > *room)
        return false;
    *room -= weight;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fits(json_array_get(value, i), room))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!fits(json_object_iter_value(at), room))
            return false;
    return true;
}

static bool is_small(const json_t *value)
{
    return fits((json_t *)value, &(size_t){BULK_BYTES});
}

static void encode(void *context)
{
    struct encoding *encoding = context;
    if (codec_add_json(&encoding->text, encoding->value) < 0) {
        buf_free(&encoding->text);
        encoding->text.overflowed = true;
    }
    json_decref(encoding->value);
}

static void hand_over(void *context)
{
    AUTO_FREE struct encoding *encoding = context;
    encoding->then(encoding->context, &encoding->text);
    buf_free(&encoding->text);
}

void bulk_encode(struct workers *workers, const json_t *value, size_t max, bulk_encoded *then,
                 void *context)
{
    struct encoding *encoding = mem_alloc(sizeof *encoding);
    *encoding = (struct encoding){json_incref((json_t *)value), buf_with_max(max), then, context};
    if (is_small(value)) {
        encode(encoding);
        hand_over(encoding);
    } else {
        workers_add(workers, (struct chore){encode, hand_over, encoding});
    }
}

static void discard(void *value)
{
    json_decref(value);
}

void bulk_discard(struct workers *workers, json_t *value)
{
    if (is_small(value))
        discard(value);
    else
        workers_add(workers, (struct chore){discard, NULL, value});
}
