/* What each isolation level gives a sandbox. Code asks for the trait that it depends on, and never
 * which level it is at. */
#pragma once

#include "base/layer.h"

#include <stdbool.h>

struct level_traits {
    /* Mounts of its own: a read-only root, scratch space in memory, and guards inside writable
     * folders. Otherwise it sees the host's paths, and its own folders are the host's too. */
    bool private_root;
    /* Its init is pid 1, whose death kills the rest. Otherwise the init is a subreaper. */
    bool own_processes;
    /* A user namespace, which can shed any capability and counts its own tasks. */
    bool own_users;
    bool own_network;
    bool own_ipc;
    /* Landlock is its wall, and a broker decides the calls that Landlock overlooks. */
    bool brokered;
};

const struct level_traits *level_traits(enum level level);
