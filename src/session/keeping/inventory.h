/* Writes down all that a snapshot says of a session but its image and files, with warnings of what
 * stays behind. It has the lasting shells put their state among the files. */
#pragma once

#include "session/life.h"
#include "snapshot/description.h"
#include "snapshot/roots.h"

/* What it points to is borrowed until the reply. The caller holds the gate exclusively. */
struct inventory_order {
    struct session *session;
    const struct roots *roots;
    bool is_pause;
    struct snapshot_description *about;
};

void inventory_take(const struct inventory_order *order, struct part_reply reply);
