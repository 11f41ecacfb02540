/* Writes one more tenant into the text of a configuration, in that text's own manner: YAML or JSON,
 * its indentation, its line ends and its encoding. No I/O. */
#pragma once

#include "base/buf.h"

/* `name` and `hash` are ASCII that needs no quotes. An odd layout can fail, or give a text that
 * means something else, so read the result before using it. */
int tenant_text_add(struct bytes text, const char *name, const char *hash, struct buf *out);
