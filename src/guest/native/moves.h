/* Folders that have another path in the sandbox that restores an image. */
#pragma once

#include "base/frame.h"

#include <limits.h>

/* `path`, or what it has become, which is written to `buffer`. In `frame`, each `from` is followed
 * by its `to`, and the first that holds the path counts. It takes no lock. */
const char *moves_follow(const struct frame *frame, const char *path, char buffer[PATH_MAX]);
