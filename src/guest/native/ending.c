#include "guest/native/ending.h"

#include <link.h>

#define SMALL_PROGRAM_OBJECTS 5000

/* The C library's way to run its exit handlers; NULL means all of them. */
void __cxa_finalize(void *library);

static unsigned long long libraries_at_start;
static PyTypeObject *steps_type;

static int read_library_count(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

static unsigned long long count_libraries(void)
{
    unsigned long long count = 0;
    dl_iterate_phdr(read_library_count, &count);
    return count;
}

void ending_note_libraries(void)
{
    libraries_at_start = count_libraries();
}

void ending_end_c_runtime(void)
{
    if (count_libraries() != libraries_at_start)
        __cxa_finalize(NULL);
    fflush(NULL);
}

void ending_note_steps(PyObject *steps)
{
    steps_type = Py_TYPE(steps);
}

/* Whatever follows `__main__` in sys.modules is the program's own. */
static bool has_imported(void)
{
    PyObject *modules = PySys_GetObject("modules"), *last = NULL, *name;
    for (Py_ssize_t at = 0; modules && PyDict_Next(modules, &at, &name, NULL);)
        last = name;
    return !last || !PyUnicode_Check(last) || PyUnicode_CompareWithASCIIString(last, "__main__");
}

static bool is_small(PyObject *collector)
{
    AUTO_OBJECT counts = PyObject_CallMethod(collector, "get_count", NULL);
    int young, middle, old;
    return counts && PyArg_ParseTuple(counts, "iii", &young, &middle, &old) && !old &&
           young <= SMALL_PROGRAM_OBJECTS;
}

static bool attribute_is(PyObject *object, const char *name, const PyObject *expected)
{
    AUTO_OBJECT value = PyObject_GetAttrString(object, name);
    return value == expected;
}

static bool has_builtin_flush(PyObject *stream)
{
    AUTO_OBJECT flush = PyObject_GetAttrString(stream, "flush");
    return flush && PyCFunction_Check(flush);
}

/* Does this stream of `sys` write straight to a descriptor, so that a flush would do nothing? */
static bool holds_nothing(const char *name)
{
    PyObject *stream = PySys_GetObject(name);
    AUTO_OBJECT file = stream ? PyObject_GetAttrString(stream, "buffer") : NULL;
    return file && attribute_is(stream, "write_through", Py_True) && has_builtin_flush(stream) &&
           has_builtin_flush(file) && !PyObject_HasAttrString(file, "raw");
}

/* Could dropping it run code? With the program over, a generator that is running is ours. */
static bool has_finalizer(PyObject *object)
{
    if (PyWeakref_Check(object))
        return !attribute_is(object, "__callback__", Py_None);
    if (Py_TYPE(object) == steps_type)
        return !attribute_is(object, "gi_running", Py_True);
    return PyType_GetSlot(Py_TYPE(object), Py_tp_finalize) || PyErr_Occurred();
}

bool ending_has_work_left(PyObject *collector)
{
    bool may_stop = !has_imported() && is_small(collector) && holds_nothing("__stdout__") &&
                    holds_nothing("__stderr__");
    AUTO_OBJECT objects = may_stop ? PyObject_CallMethod(collector, "get_objects", NULL) : NULL;
    bool found = !objects;
    for (Py_ssize_t i = 0; !found && i < PyList_Size(objects); i++)
        found = has_finalizer(PyList_GetItem(objects, i));
    PyErr_Clear();
    return found;
}
