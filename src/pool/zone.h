/* A zone is one read-only root, for one tenant, interpreter and set of readable paths. This is the
 * engine's hold on its keeper, through which all of its boxes and templates are built. */
#pragma once

#include "io/workers.h"
#include "planner/layout.h"
#include "sandbox/order.h"

struct zones;
struct zone;

struct zones_options {
    struct event_base *events;
    struct workers *workers;
    const struct host *host;
    bool one_shot; /* there will be one zone, and soon */
    /* A zone has been retired. It must do no more than note that. */
    void (*retired)(void *context);
    void *context;
};

struct zones *zones_new(const struct zones_options *options);
/* Has every keeper clean up. Nothing may hold a zone any more. With `may_leave`, those that made no
 * folder are not waited for. */
void zones_free(struct zones *zones, bool may_leave);
/* With 0, all of them. */
void zones_retire_idle(struct zones *zones, uint64_t idle_ms);
/* The temporary folders that some policy has granted, which zones keep out of. */
temp_dir_set zones_exposed(const struct zones *zones);
/* Moves zones out of those that a policy is about to grant, for good. ERR_BUSY while one there has
 * users. */
int zones_vacate(struct zones *zones, temp_dir_set granted, struct err *err);

/* Finds or starts the zone for a layout, and holds it. */
int zone_get(struct zones *zones, const char *tenant, const struct layout *layout,
             struct zone **out, struct err *err);
struct zone *zone_hold(struct zone *zone);
/* Accepts NULL. */
void zone_release(struct zone *zone);
/* Counts the runs and sessions that have, or are about to have, files in it. */
void zone_count_user(struct zone *zone, int change);

/* A retired zone serves what it has, takes on nothing new, and ends after its last holder. */
void zone_retire(struct zone *zone);
bool zone_is_retired(const struct zone *zone);
/* False, and it is retired, once its packages or granted paths have changed. */
bool zone_is_current(struct zone *zone);
/* Has its keeper or its builder died? All its boxes are killed then. */
bool zone_is_broken(const struct zone *zone);

/* Our files, as runs see them. */
const char *zone_own_dir(const struct zone *zone);
/* Can shared objects there be loaded? */
bool zone_can_map_code(const struct zone *zone);
/* On the host, above all private folders; NULL if it has none. */
const char *zone_scratch_dir(const struct zone *zone);
/* Gives a box's or a template's plan a name of its own. Returns the host folder for its private
 * folders, or NULL; the caller frees it. */
char *zone_name_plan(struct zone *zone, struct plan *plan);

/* Never waits for the keeper. The caller still frees `order`, which may have been emptied. */
int zone_send(struct zone *zone, struct order *order, struct err *err);
