/* Stops a lasting shell's command, and keeps the shell if it can. All that the command has started
 * gets SIGINT, then SIGTERM, then SIGKILL; the jobs of earlier commands get nothing. */
#pragma once

#include "pool/offspring.h"
#include "session/bash.h"

/* The first three are borrowed until `over`, which is called once, from the loop: bash has
 * then finished the command or ended, or else it has to be killed. */
void interruption_start(const struct session_parts *parts, struct bash *bash,
                        struct offspring *offspring, void (*over)(void *context), void *context);
