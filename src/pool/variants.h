/* A pool's boxes for calls that bring limits of their own. They are forks of the pool's templates.
 * Only the few sets of limits that keep coming back get spares, so a stream of different ones
 * neither wastes a spare nor takes one from other runs. */
#pragma once

#include "pool/setup.h"
#include "pool/spares.h"

struct variants;

/* Borrows all three. `spec` is the pool's own. */
struct variants *variants_new(struct stock *stock, const struct pool_setup *setup,
                              const struct box_spec *spec);
/* Accepts NULL. */
void variants_free(struct variants *variants);

/* Can a box that was built for one set of limits serve the other? */
bool variants_are_alike(const struct limits *one, const struct limits *other);
/* As spares_take(). */
int variants_take(struct variants *variants, const struct limits *limits, struct template *template,
                  bool stands_in, struct box **out, struct err *err);
