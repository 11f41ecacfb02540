#include "sandbox/level.h"

static const struct level_traits levels[LEVEL_COUNT] = {
    [LEVEL_NAMESPACES] = {.private_root = true,
                          .own_processes = true,
                          .own_users = true,
                          .own_network = true,
                          .own_ipc = true},
    [LEVEL_LANDLOCK] = {.brokered = true},
};

const struct level_traits *level_traits(enum level level)
{
    return &levels[level];
}
