/* The files of ours that a run needs. */
#pragma once

#include "planner/view.h"

/* The commands that mean the chosen interpreter, and its pip. */
extern const char *const guest_python_names[2];
extern const char *const guest_pip_names[2];

/* The runner, and those commands. `interpreter` may be NULL; `path` is the run's PATH. With
 * `builds`, runs are likely to make virtual environments. */
void guest_files_add(struct plan *zone, const struct interpreter *interpreter, const char *path,
                     bool builds);
/* A #! line ends at a space, and at 255 bytes. For any other interpreter, pip is a shell script. */
bool guest_files_fits_shebang(const char *path);
