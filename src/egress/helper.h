/* Starts the program that holds OpenSSL (src/tls), or this one, as a helper. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/types.h>

#define HELPER_FDS_MAX 8

struct helper_order {
    const char *role; /* its argv[0]; for TLS, a row of the table in tls/main.c */
    bool tls;
    /* It inherits these, and has their numbers as its arguments. One may be missing (-1). */
    const int *fds;
    size_t fd_count;
};

/* The helper has a session of its own, no environment, and /dev/null for input and output. The
 * caller waits for it. Any thread may call this. */
int helper_spawn(const struct helper_order *order, pid_t *pid, struct err *err);

/* In the helper: false unless it has `count` arguments. */
static inline bool helper_read_fds(int argc, char **argv, int *fds, size_t count)
{
    for (size_t i = 0; i < count && i + 1 < (size_t)argc; i++)
        fds[i] = (int)strtol(argv[1 + i], NULL, 10);
    return (size_t)argc == 1 + count;
}
