/* The spares of one pool that are forks of one template, or cold. */
#pragma once

#include "pool/pool.h"

struct shelf {
    TAILQ_ENTRY(shelf) link;
    struct pool *pool;
    struct template *template;    /* held; NULL for cold boxes */
    TAILQ_HEAD(, sandbox) spares; /* the oldest first */
    unsigned count;
    unsigned wanted; /* grows while runs find none ready, and falls back when they stop */
    uint64_t used_ms;
};

struct shelf *shelf_of(struct pool *pool, struct template *template);
/* Puts a sandbox on it. */
void shelf_stock(struct shelf *shelf, struct sandbox *spare);
int shelf_take(struct shelf *shelf, struct sandbox **out, struct err *err);
/* Orders spares, or frees them, until it has what it wants. It may free itself. */
void shelf_restock(struct shelf *shelf);
void shelf_shrink(struct shelf *shelf, uint64_t idle_ms);
void shelf_free(struct shelf *shelf);
