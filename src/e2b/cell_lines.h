/* What a cell prints, shows and raises, as the lines of the interpreter's reply. */
#pragma once

#include "base/frame.h"
#include "e2b/stream.h"
#include "io/capture.h"

struct cell_lines;

/* Borrows the stream. */
struct cell_lines *cell_lines_new(struct event_base *events, struct e2b_stream *stream);
void cell_lines_free(struct cell_lines *lines);

void cell_lines_add_output(struct cell_lines *lines, enum stream stream, struct bytes data);
/* Of a run's `frame` hook. False if the client is so far behind that it was dropped. */
bool cell_lines_add_frame(struct cell_lines *lines, const struct frame *frame);
/* Sends what is left, the result's warnings but for `untold`, and an error unless it is `ok`. */
void cell_lines_end(struct cell_lines *lines, const json_t *result, const struct strlist *untold);
/* The same, for a cell that has no result. */
void cell_lines_fail(struct cell_lines *lines, const char *name, const char *value);
