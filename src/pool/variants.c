#include "pool/variants.h"

#include "base/clock.h"

#include <string.h>

#define STOCKED_MAX 4
#define REMEMBERED 16
/* Limits that were used more lately than this keep their spares. */
#define TENURE_MS 2000

struct variant {
    struct limits limits;
    struct buf greeting;
    struct box_spec spec;
    struct spares *spares; /* NULL if it has none, or is vacant */
    uint64_t used_ms;
};

struct variants {
    struct stock *stock;
    const struct pool_setup *setup;
    const struct box_spec *spec;
    struct variant stocked[STOCKED_MAX];
    struct limits recent[REMEMBERED]; /* of the latest calls that had no spares */
    unsigned calls;
};

struct variants *variants_new(struct stock *stock, const struct pool_setup *setup,
                              const struct box_spec *spec)
{
    struct variants *variants = mem_alloc(sizeof *variants);
    *variants = (struct variants){stock, setup, spec};
    return variants;
}

static void variant_clear(struct variant *variant)
{
    spares_free(mem_take(&variant->spares));
    buf_free(&variant->greeting);
}

void variants_free(struct variants *variants)
{
    for (size_t i = 0; variants && i < STOCKED_MAX; i++)
        variant_clear(&variants->stocked[i]);
    free(variants);
}

bool variants_are_alike(const struct limits *one, const struct limits *other)
{
    /* The engine holds these two itself. */
    struct limits rest = *one;
    rest.timeout_ms = other->timeout_ms;
    rest.output_bytes = other->output_bytes;
    return memcmp(&rest, other, sizeof rest) == 0;
}

static void variant_fill(struct variant *variant, const struct variants *variants,
                         const struct limits *limits)
{
    *variant = (struct variant){*limits, buf_with_max(FRAME_STREAM_MAX), *variants->spec};
    if (variants->spec->greeting.len)
        pool_setup_add_greeting(variants->setup, limits, &variant->greeting);
    variant->spec.greeting =
        variant->greeting.overflowed ? bytes_of("") : buf_bytes(&variant->greeting);
    variant->spec.limits = &variant->limits;
}

static bool has_come_before(struct variants *variants, const struct limits *limits)
{
    for (size_t i = 0; i < REMEMBERED; i++)
        if (variants_are_alike(&variants->recent[i], limits))
            return true;
    variants->recent[variants->calls++ % REMEMBERED] = *limits;
    return false;
}

/* NULL if those limits are to have no spares. */
static struct variant *find_stocked(struct variants *variants, const struct limits *limits)
{
    struct variant *oldest = variants->stocked;
    for (struct variant *each = oldest; each < variants->stocked + STOCKED_MAX; each++) {
        if (each->spares && variants_are_alike(&each->limits, limits))
            return each;
        if (each->used_ms < oldest->used_ms)
            oldest = each;
    }
    if (!has_come_before(variants, limits) ||
        (oldest->spares && clock_ms() - oldest->used_ms < TENURE_MS))
        return NULL;
    variant_clear(oldest);
    variant_fill(oldest, variants, limits);
    oldest->spares = spares_new(variants->stock, &oldest->spec);
    return oldest;
}

int variants_take(struct variants *variants, const struct limits *limits, struct template *template,
                  bool stands_in, struct box **out, struct err *err)
{
    struct variant *stocked = find_stocked(variants, limits);
    if (stocked) {
        stocked->used_ms = clock_ms();
        return spares_take(stocked->spares, template, stands_in, out, err);
    }
    CLEANUP(variant_clear) struct variant once;
    variant_fill(&once, variants, limits);
    return box_order(&once.spec, template, out, err);
}
