/* One keeper process, from the engine's side: its socket, the orders that wait for room on it, and
 * what it leaves behind if it is killed. */
#pragma once

#include "io/workers.h"
#include "sandbox/order.h"

struct keeper_link;

int keeper_link_start(struct event_base *events, struct workers *workers, struct keeper_link **out,
                      struct err *err);
/* `zone` is borrowed for the link's life. `gone` is called once the keeper has ended and nothing of
 * the zone is left on the host; it may free the link. */
int keeper_link_brief(struct keeper_link *link, const struct plan *zone, void (*gone)(void *),
                      void *context, struct err *err);
/* An order that has to wait is moved out of `order`. */
int keeper_link_send(struct keeper_link *link, struct order *order, struct err *err);
/* Has the keeper ended, or been hung up on? It asks the kernel nothing. */
bool keeper_link_is_closed(const struct keeper_link *link);
/* Has it stopped serving, by this very moment? */
bool keeper_link_is_broken(const struct keeper_link *link);
/* Tells it to end the zone. */
void keeper_link_hang_up(struct keeper_link *link);
/* Before `gone`, this waits for the keeper, unless `may_leave`. Accepts NULL. */
void keeper_link_free(struct keeper_link *link, bool may_leave);
