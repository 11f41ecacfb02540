/* Progress bars, as they look in the end. The adapters' twin of this is _adapters/redraws.py. */
#pragma once

#include "base/buf.h"

/* Does it go back over what it has written? The end of a line in CRLF does not. */
bool redraws_found(struct bytes text);
/* Adds no more bytes than `text` has. What is written from the start of a line replaces it. */
void redraws_add_last_state(struct buf *out, struct bytes text);
