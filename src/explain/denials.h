/* Tells a failure that the sandbox caused from an ordinary bug. */
#pragma once

#include "explain/evidence.h"

/* Appends {kind, target, hint} to `denials`, which may hold some already. It never looks at the
 * host's files, so a hint can't reveal whether one exists. */
void denials_infer(const struct evidence *evidence, json_t *denials);
/* Did the run plainly end on an error of its own? A refusal that the broker saw earlier, and that
 * the program got over, is then not to be blamed. */
bool denials_own_fault(const struct evidence *evidence);
/* The limit that an uncaught error points to where the kernel keeps no count ("address_space",
 * "open_files", "file_size", "disk", "processes", "memory"), or NULL. */
const char *denials_infer_limit(const struct evidence *evidence);
