/* What an order for a new sandbox is made of. */
#pragma once

#include "pool/box.h"

/* Adds its name and its own folders to the pool's plan. */
void sandbox_write_plan(struct sandbox *sandbox);
/* Puts one end in the order, and returns ours, which does not block; or -1 with errno set. */
int sandbox_make_stream(const struct sandbox *sandbox, struct order *order, enum order_fd place);
