/* The part of ending.py that needs C. */
#pragma once

#include "guest/native/object.h"

#include <stdbool.h>

/* Those that are loaded by now are not the program's. */
void ending_note_libraries(void);
void ending_note_steps(PyObject *steps);
/* A small program that loaded nothing, and holds neither output nor anything with a finalizer, can
 * just stop. Where that can't be told, it can't. `collector` is the module `gc`. */
bool ending_has_work_left(PyObject *collector);
/* A library that the program loaded may hold data until exit(), as Fortran's and C++'s files do. */
void ending_end_c_runtime(void);
