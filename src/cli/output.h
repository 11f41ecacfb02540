/* How a subcommand ends. Each of these returns an exit status. */
#pragma once

#include "base/codec.h"
#include "base/err.h"

/* Prints the error; returns EXIT_OURS. */
int output_error(const struct err *err);
/* Each writes to standard output, and returns 0, or EXIT_OURS after saying why it could not. */
int output_bytes(struct bytes data);
/* One line. */
int output_json(const json_t *value);
/* The same in printable ASCII, for a small report that people read in a terminal too. */
int output_report(const json_t *value);
