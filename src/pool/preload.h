/* `preload: auto`: which heavy packages a program imports. A guess from its text is enough, since a
 * template with too few is only slower. */
#pragma once

#include "base/buf.h"

/* One bit for each package that is safe to import before a fork. */
typedef uint32_t preload_set;

preload_set preload_scan(struct bytes code);
/* Adds their names, joined by commas. */
void preload_names(preload_set set, struct buf *into);
/* Could it change which fonts matplotlib finds? */
bool preload_may_change_fonts(struct bytes code);
