/* What the guest needs and Python can't do. It keeps to the stable ABI, and to functions that
 * Python 3.8 has too. _fumehood.pyi declares it. */
#include "guest/native/ending.h"
#include "guest/native/machine/machine.h"
#include "guest/native/native.h"
#include "sandbox/launch.h"
#include "sandbox/template.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#pragma weak Py_LeaveRecursiveCall /* a function since 3.9 */

/* How far count_threads() looks for thread ids where there is no /proc. */
#define THREAD_SEARCH_SPAN 4096

/* What was raised, with its traceback. */
static PyObject *take_error(void)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return error;
}

/* Consumes the step, and returns its answer. */
static PyObject *take_step(PyObject *step)
{
    PyObject *action = PyTuple_GetItem(step, 0), *arguments = PyTuple_GetItem(step, 1);
    PyObject *result = PyDict_Check(arguments) ? PyEval_EvalCode(action, arguments, arguments)
                                               : PyObject_Call(action, arguments, NULL);
    PyObject *answer = result ? Py_BuildValue("") : take_error();
    Py_XDECREF(result);
    Py_DECREF(step);
    return answer;
}

static void die_of_interrupt(void)
{
    fflush(NULL);
    signal(SIGINT, SIG_DFL);
    kill(getpid(), SIGINT);
}

/* The steps have ended, or failed: the interpreter ends in its own way. */
static void leave(void)
{
    if (!PyErr_ExceptionMatches(PyExc_StopIteration)) {
        PyErr_Print();
        Py_Exit(1);
    }
    long status = PyLong_AsLong(PyObject_GetAttrString(take_error(), "value"));
    if (status == -SIGINT)
        Py_AtExit(die_of_interrupt);
    Py_Exit((int)(status < 0 ? 128 - status : status));
}

/* Never returns. boot.py says what steps are. */
static PyObject *drive(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *send = PyObject_GetAttrString(PyTuple_GetItem(arguments, 0), "send");
    if (!send)
        return NULL;
    ending_note_steps(PyTuple_GetItem(arguments, 0));
    /* This very call would count toward the program's recursion limit. */
    if (Py_LeaveRecursiveCall)
        Py_LeaveRecursiveCall();
    for (PyObject *answer = Py_BuildValue("");;) {
        PyObject *step = PyObject_CallFunctionObjArgs(send, answer, NULL);
        if (!step)
            leave();
        Py_DECREF(answer);
        /* Only here is no function running that will return. */
        if (PyTuple_GetItem(step, 0) == Py_None) {
            machine_stop_signing();
            answer = step;
            continue;
        }
        answer = take_step(step);
    }
}

/* Unlike compile(), this does not build the classes of `ast` first, which takes a millisecond. */
static PyObject *compile_source(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *source, *path;
    if (!PyArg_ParseTuple(arguments, "SS", &source, &path))
        return NULL;
    const char *text = PyBytes_AsString(source);
    if (strlen(text) != (size_t)PyBytes_Size(source))
        return PyErr_Format(PyExc_SyntaxError, "source code cannot contain null bytes");
    return Py_CompileString(text, PyBytes_AsString(path), Py_file_input);
}

static PyObject *note_libraries(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    ending_note_libraries();
    return Py_BuildValue("");
}

static PyObject *flush_c_streams(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    fflush(NULL);
    return Py_BuildValue("");
}

static PyObject *end_c_runtime(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    ending_end_c_runtime();
    return Py_BuildValue("");
}

static PyObject *can_end_early(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyBool_FromLong(1);
}

static PyObject *has_work_left(PyObject *module, PyObject *collector)
{
    (void)module;
    return PyBool_FromLong(ending_has_work_left(collector));
}

static PyObject *is_readable(PyObject *module, PyObject *fd)
{
    (void)module;
    struct pollfd watch = {.fd = (int)PyLong_AsLong(fd), .events = POLLIN};
    return PyErr_Occurred() ? NULL : PyBool_FromLong(poll(&watch, 1, 0) > 0);
}

static PyObject *take_input(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    launch_take_input();
    return Py_BuildValue("");
}

static PyObject *count_threads(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    struct stat tasks;
    if (stat("/proc/self/task", &tasks) == 0)
        return PyLong_FromLong((long)tasks.st_nlink - 2);
    /* Only a private root can lack /proc, and its pid namespace gives out ids in order. */
    long count = 0;
    pid_t self = getpid();
    for (pid_t id = self; id < self + THREAD_SEARCH_SPAN; id++)
        count += syscall(SYS_tgkill, self, id, 0) == 0;
    return PyLong_FromLong(count);
}

static PyObject *serve(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    const struct fork_hooks hooks = {PyOS_BeforeFork, PyOS_AfterFork_Parent, PyOS_AfterFork_Child};
    struct err err;
    int forked = template_serve(&hooks, &err);
    return forked < 0 ? PyErr_Format(PyExc_OSError, "%s", err.text) : PyBool_FromLong(forked);
}

static PyMethodDef functions[] = {
    {"drive", drive, METH_VARARGS},
    {"compile_source", compile_source, METH_VARARGS},
    {"can_end_early", can_end_early, METH_NOARGS},
    {"end_c_runtime", end_c_runtime, METH_NOARGS},
    {"note_libraries", note_libraries, METH_NOARGS},
    {"flush_c_streams", flush_c_streams, METH_NOARGS},
    {"is_readable", is_readable, METH_O},
    {"take_input", take_input, METH_NOARGS},
    {"count_threads", count_threads, METH_NOARGS},
    {"serve", serve, METH_NOARGS},
    {"has_work_left", has_work_left, METH_O},
    {"attend", native_attend, METH_VARARGS},
    {"become_supervisor", native_become_supervisor, METH_O},
    {"become_ordinary", native_become_ordinary, METH_NOARGS},
    {"prepare_worker", native_prepare_worker, METH_NOARGS},
    {"fork_mark", native_fork_mark, METH_VARARGS},
    {"fork_image", native_fork_image, METH_VARARGS},
    {"read_image_notes", native_read_image_notes, METH_O},
    {"load_image", native_load_image, METH_VARARGS},
    {"leave_process_group", native_leave_process_group, METH_NOARGS},
    {"child_work", native_child_work, METH_NOARGS},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_fumehood", .m_methods = functions};

PyMODINIT_FUNC PyInit__fumehood(void);
PyMODINIT_FUNC PyInit__fumehood(void)
{
    ending_note_libraries();
    return PyModuleDef_Init(&definition);
}
