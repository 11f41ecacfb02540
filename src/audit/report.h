#pragma once

#include "audit/summary.h"

/* Adds one HTML page that needs no other file, and runs no script. `scope` says what it is of. */
void report_render(struct buf *page, const struct summary *summary, const char *scope,
                   uint64_t skipped_lines);
