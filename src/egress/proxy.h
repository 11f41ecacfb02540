/* The proxy process, which serves one run or session. */
#pragma once

#include "base/err.h"

#define PROXY_PROCESS_NAME "fumehood-proxy"

/* The descriptors whose numbers are the process's arguments. The last two may be missing (-1). */
enum {
    PROXY_FD_SETTINGS,
    PROXY_FD_TALLY,
    PROXY_FD_QUEUE,
    PROXY_FD_LISTENER,
    PROXY_FD_OWN_PORTS,
    PROXY_FD_COUNT
};

/* The first byte of a message on the queue that brings settings_write_renewal(), not a connection.
 */
#define PROXY_RENEWAL 's'

struct inspector_kind;

/* With NULL, it refuses every host that has a secret or a rule. */
int proxy_main(int argc, char **argv, const struct inspector_kind *inspector_kind);
/* No capabilities, no files, and only the system calls of src/sandbox/filters/proxy.c. */
int proxy_confine(struct err *err);
