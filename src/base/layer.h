/* The names of the isolation levels and layers, which policies and sandboxes share. */
#pragma once

#include <stdint.h>

/* The value of a limit that a policy spells "unlimited". Zero never means that. */
#define UNLIMITED UINT64_MAX

enum level { LEVEL_AUTO, LEVEL_NAMESPACES, LEVEL_LANDLOCK, LEVEL_COUNT };

enum layer {
    LAYER_FILESYSTEM,
    LAYER_NETWORK,
    LAYER_SYSCALLS,
    LAYER_PROCESS_TREE,
    LAYER_USER,
    LAYER_COMMANDS,
    LAYER_MEMORY,
    LAYER_CPU,
    LAYER_PROCESSES,
    LAYER_DISK,
    LAYER_COUNT,
};

enum layer_state { STATE_NONE, STATE_BEST_EFFORT, STATE_ENFORCED, STATE_COUNT };

struct limits {
    uint64_t timeout_ms;
    uint64_t cpu_time_ms;
    uint64_t millicpus;
    uint64_t memory_bytes;
    uint64_t address_space_bytes;
    uint64_t stack_bytes;
    uint64_t processes;
    uint64_t open_files;
    uint64_t file_size_bytes;
    uint64_t disk_bytes;
    uint64_t packages_bytes; /* what pip may install, apart from disk_bytes */
    uint64_t output_bytes;
};

extern const char *const level_names[LEVEL_COUNT];
extern const char *const layer_names[LAYER_COUNT];
extern const char *const layer_state_names[STATE_COUNT];
