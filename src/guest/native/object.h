/* A reference that is given up at the end of its scope. */
#pragma once

#include <Python.h>

#include "base/mem.h"

#define AUTO_OBJECT CLEANUP(object_drop) PyObject *

static inline void object_drop(PyObject **object)
{
    Py_XDECREF(*object);
}
