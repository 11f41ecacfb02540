/* Python's objects, as our C holds and reads them. */
#pragma once

#include <Python.h>

#include "base/buf.h"
#include "base/mem.h"

/* A reference that is given up at the end of its scope. */
#define AUTO_OBJECT CLEANUP(object_drop) PyObject *

static inline void object_drop(PyObject **object)
{
    Py_XDECREF(*object);
}

/* Borrows from a `bytes`. For anything else its data is NULL, and an error is set. */
static inline struct bytes object_bytes(PyObject *object)
{
    return (struct bytes){PyBytes_AsString(object), (size_t)PyBytes_Size(object)};
}
