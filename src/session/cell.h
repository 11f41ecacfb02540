/* Python code in the session's interpreter, which must be usable. */
#pragma once

#include "session/execution.h"

extern const struct execution_kind cell_kind;
