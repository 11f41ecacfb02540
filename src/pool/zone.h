/* The engine's hold on one keeper, and on all that is built through it. */
#pragma once

#include "engine/state.h"
#include "planner/layout.h"
#include "sandbox/litter.h"
#include "sandbox/order.h"

struct zone {
    TAILQ_ENTRY(zone) link;
    struct engine *engine;
    unsigned references;
    bool retired; /* it serves what it has, and takes on nothing new */
    uint64_t used_ms;

    char *tenant;
    struct plan plan;
    struct plan view;
    bool has_folders;
    bool noexec;
    struct path_watch stamp;
    char name[LITTER_NAME_SIZE];
    char *own_dir;       /* our files, as runs see them */
    char *scratch_dir;   /* on the host, for boxes' private folders; may be NULL */
    temp_dir_set places; /* where those two lie */
    bool can_map_code;   /* shared objects in own_dir can be loaded */
    unsigned long serial;
    unsigned failures; /* of templates, in a row */

    int keeper_fd;
    pid_t keeper;
    struct event *keeper_gone;
    TAILQ_HEAD(, template) templates;
};

/* Finds or starts the zone for a layout, and holds it. */
int zone_get(struct engine *engine, const char *tenant, const struct layout *layout,
             struct zone **out, struct err *err);
void zone_release(struct zone *zone);
/* False, and it is retired, once its packages or granted paths have changed. */
bool zone_is_current(struct zone *zone);
void zone_retire(struct zone *zone);
int zone_send(struct zone *zone, const struct order *order, struct err *err);
/* Retires those that have been idle, or all of them. */
void zone_retire_idle(struct engine *engine, uint64_t idle_ms);
/* Has every keeper clean up. Nothing may hold a zone any more. */
void zone_end_all(struct engine *engine);
