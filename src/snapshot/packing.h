/* Writes the files of a box as a snapshot's records. Code in the box controls every name, and may
 * be at work meanwhile, so no link is followed. It blocks. */
#pragma once

#include "snapshot/part.h"
#include "snapshot/roots.h"

/* The longest record, with its two paths. */
#define PACKING_RECORD_MAX (16 * KIB)
#define PACKING_NAMES_MAX 1000000

/* `*stamp` stands for the state of all the files: it changes if any does. With no `writer`, that is
 * all that is done, and no file is read. A writer's failure comes back as it is, with no message.
 */
int packing_write(const struct roots *roots, struct part_writer *writer,
                  struct snapshot_part *stamp, struct err *err);
