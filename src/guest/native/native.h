/* The functions of the module `_fumehood` that stand outside module.c. */
#pragma once

#include <Python.h>

#include <stdbool.h>

PyObject *native_attend(PyObject *module, PyObject *arguments);

PyObject *native_become_supervisor(PyObject *module, PyObject *brokered);
PyObject *native_become_ordinary(PyObject *module, PyObject *unused);
PyObject *native_leave_process_group(PyObject *module, PyObject *unused);
PyObject *native_child_work(PyObject *module, PyObject *unused);

PyObject *native_prepare_worker(PyObject *module, PyObject *unused);
PyObject *native_fork_mark(PyObject *module, PyObject *arguments);
PyObject *native_fork_image(PyObject *module, PyObject *arguments);
PyObject *native_read_image_notes(PyObject *module, PyObject *fd);
PyObject *native_load_image(PyObject *module, PyObject *arguments);
