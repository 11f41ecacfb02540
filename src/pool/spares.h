/* Boxes that are built ahead of their runs. One pool's spares lie on a shelf for each template, and
 * one for cold boxes; all pools draw on one stock. */
#pragma once

#include "pool/box.h"

struct stock;
struct spares;

/* A shelf grows to `per_shelf` while runs find nothing ready. With 0, nothing is built ahead.
 * Most of `max_tasks`, the host's limit on processes or 0, is left to runs. */
struct stock *stock_new(unsigned per_shelf, unsigned max_tasks);
/* After all its spares. */
void stock_free(struct stock *stock);
unsigned stock_count(const struct stock *stock);
/* Orders spares, or frees them, until each shelf has what it wants. */
void stock_refill(struct stock *stock);
/* Has shelves want one spare after `quiet_ms` unused, and none after `idle_ms`. */
void stock_shrink(struct stock *stock, uint64_t quiet_ms, uint64_t idle_ms);

/* Borrows `spec`. */
struct spares *spares_new(struct stock *stock, const struct box_spec *spec);
/* Accepts NULL. */
void spares_free(struct spares *spares);

/* A NULL template means cold. */

/* Takes over a box that has not been used. */
void spares_add(struct spares *spares, struct template *template, struct box *box);
/* A spare, or else a new box. One that only stands in for another template's earns no more spares.
 */
int spares_take(struct spares *spares, struct template *template, bool stands_in, struct box **out,
                struct err *err);
/* Has one built as soon as the template is ready. */
void spares_expect(struct spares *spares, struct template *template);
