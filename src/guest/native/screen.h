/* The validator's first look at a source, as validate.py takes it, but less discerning. */
#pragma once

#include "base/frame.h"

/* True only if validate.check() would neither refuse the request's code nor build its tree. */
bool screen_passes(const struct frame *request, struct bytes always_watched);
