/* The first process of a session that has no Python. It is confined as any program is, and answers
 * those frames of src/guest/supervisor.py that start and signal programs. */
#pragma once

#include <stdbool.h>

/* Programs inherit `environ`. With `brokered`, the init must be able to read our calls. */
_Noreturn void plain_supervisor_main(bool brokered);
