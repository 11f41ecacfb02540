/* A pool is one policy's boxes in a zone: it picks a template for each program, and keeps spares.
 */
#pragma once

#include "pool/setup.h"
#include "pool/spares.h"

struct pool;

/* What all pools share. Borrowed for their lives. */
struct pool_commons {
    const struct host *host;
    struct boxes *boxes;
    struct templates *templates;
    struct stock *stock;
    struct event *restock; /* has spares made; NULL where none are kept */
};

/* Takes over `setup`, and `first` unless it is NULL. */
struct pool *pool_new(const struct pool_commons *commons, struct pool_setup *setup,
                      struct box *first);
/* For its owner: frees its spares now, and the rest after its last holder. */
void pool_retire(struct pool *pool);
/* Are its zone and its folders still those that it was planned for? */
bool pool_is_current(const struct pool *pool);

struct pool *pool_hold(struct pool *pool);
/* Accepts NULL. */
void pool_release(struct pool *pool);

const struct pool_setup *pool_setup(const struct pool *pool);
/* Fails if a layer that the policy requires can't hold here. */
int pool_check_layers(const struct pool *pool, struct err *err);
/* A result's `isolation`, from the walls that `box` confirmed; with NULL, from those that one would
 * have. The caller owns a reference, and does not change it. */
json_t *pool_isolation(const struct pool *pool, const struct box *box);

/* A box for the caller to keep, which may not be ready yet. With `python`, it is a fork of the
 * template that suits `code` best, if one is ready. `limits` are those of a policy whose basis is
 * the pool's, or NULL for the pool's own. */
int pool_take(struct pool *pool, const struct limits *limits, bool python, struct bytes code,
              struct box **out, struct err *err);
/* A box that will run no code of the caller's. With `python`, it may be a fork of a template. */
int pool_take_trial(struct pool *pool, bool python, struct box **out, struct err *err);
/* Starts the plain template, so that the first run finds a spare. */
void pool_warm_up(struct pool *pool);
/* Asks for spares to be made, once the loop has seen to what is waiting now. */
void pool_restock_soon(const struct pool *pool);
/* The same, but it leaves time for a short piece of work to be answered first. */
void pool_restock_later(const struct pool *pool);
