/* The lines of one file, which may be compressed, in constant memory. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

struct lines;

/* Takes over `fd`, even on failure. */
int lines_open(int fd, const char *path, struct lines **out, struct err *err);
/* Closes and clears, or does nothing. */
void lines_close(struct lines **lines);
/* 1 and a line that is not empty, without its line end or a byte-order mark; 0 at the end. A last
 * line with no line end is held back if `growing`. One that is too long comes as "...". */
int lines_next(struct lines *lines, bool growing, struct bytes *line, struct err *err);
/* Can the next line be had without reading? */
bool lines_has_buffered(const struct lines *lines);
/* That of the last line returned. */
uint64_t lines_number(const struct lines *lines);
/* What the lines are read from: the file itself, unless it is compressed. */
int lines_fd(const struct lines *lines);
