/* What a client asks of a new command. No I/O. */
#pragma once

#include "run/request.h"
#include "sandbox/pty.h"

/* Borrows from the request. */
struct command_order {
    struct request request; /* without its session and its folder */
    const char *cwd;        /* as it was given; may be NULL */
    const char *tag;        /* likewise */
    struct pty_size terminal;
    bool has_input;
    bool logs_in; /* its code is for a login shell */
};

/* ERR_INVALID. Free the order after a failure too. */
int command_order_read(const json_t *request, struct command_order *order, struct err *err);
void command_order_free(struct command_order *order);
/* Of the request's `pty`, which must be there. */
int command_order_read_size(const json_t *request, struct pty_size *size, struct err *err);
