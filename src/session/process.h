/* A process that the supervisor starts: a program, a shell script, or Python that has a file name.
 */
#pragma once

#include "session/execution.h"

extern const struct execution_kind process_kind;
