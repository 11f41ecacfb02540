/* Takes a spare from its fork to the end of a plain run. A plain run needs nothing but its
 * arguments and variables, and has no word that the validator watches. spare.py gets every other
 * request, and every end at which there is work left. runner.py says what each step must do.
 *
 * A fork copies each page on which it counts a reference, so these steps cost far more in Python.
 */
#include "base/clock.h"
#include "base/fd.h"
#include "guest/native/ending.h"
#include "guest/native/native.h"
#include "guest/native/screen.h"
#include "sandbox/fixed_fds.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

#pragma weak Py_EnterRecursiveCall /* functions since 3.9, which every template has */
#pragma weak Py_LeaveRecursiveCall

/* A spare that is wanted sooner is one of a rush, in which a rehearsal would only add work. */
#define PATIENCE_MS 10

/* What spare.py hands over. */
struct scene {
    PyObject *engine;
    PyObject *found;
    PyObject *always_watched;
    PyObject *no_findings;
    PyObject *main_names;
    PyObject *variables;
    PyObject *collector;
    PyObject *count_threads;
    PyObject *wound_down;
    PyObject *done;

    pid_t pid;
    ino_t inode;
};

static bool set_number(PyObject *object, const char *name, unsigned long long value)
{
    AUTO_OBJECT number = PyLong_FromUnsignedLongLong(value);
    return number && PyObject_SetAttrString(object, name, number) == 0;
}

/* As Channel.adopt() does. */
static bool adopt(struct scene *scene)
{
    struct stat info;
    if (fstat(CHANNEL_FD, &info) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    scene->pid = getpid();
    scene->inode = info.st_ino;
    return set_number(scene->engine, "pid", (unsigned)scene->pid) &&
           set_number(scene->engine, "inode", scene->inode);
}

static bool is_channel_ours(const struct scene *scene)
{
    struct stat info;
    return getpid() == scene->pid && fstat(CHANNEL_FD, &info) == 0 && info.st_ino == scene->inode;
}

/* The engine hangs up on a spare that it does not need. */
static void read_or_exit(char *into, size_t len)
{
    while (len) {
        ssize_t got = TEMP_FAILURE_RETRY(read(CHANNEL_FD, into, len));
        if (got <= 0)
            _exit(0);
        into += got;
        len -= (size_t)got;
    }
}

static PyObject *receive(void)
{
    uint32_t head;
    read_or_exit((char *)&head, sizeof head);
    PyObject *data = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(sizeof head + le32toh(head)));
    if (data)
        read_or_exit(mempcpy(PyBytes_AsString(data), &head, sizeof head), le32toh(head));
    return data;
}

static bool is_plain_pair(struct bytes key, struct bytes value)
{
    static const char *const keys[] = {"code",         "path",       "path0", "arg",
                                       "deny_imports", "deny_calls", "allow"};
    if (bytes_equal(key, "env"))
        return value.len < 3 || memcmp(value.data, "TZ=", 3) != 0;
    if (bytes_equal(key, "validator"))
        return !bytes_equal(value, "only");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (bytes_equal(key, keys[i]))
            return true;
    return false;
}

static bool is_plain(const struct frame *frame)
{
    for (struct bytes pairs = frame->pairs, key, value; frame_next(&pairs, &key, &value);)
        if (!is_plain_pair(key, value))
            return false;
    return true;
}

/* With pairs, it is the pool's greeting. With none, it only wakes us ahead of the request. */
static bool can_skip(const struct frame *frame)
{
    struct pollfd channel = {CHANNEL_FD, POLLIN};
    return bytes_equal(frame->type, "expect") &&
           (!frame->pairs.len || (is_plain(frame) && poll(&channel, 1, PATIENCE_MS) > 0));
}

static bool set_variable(PyObject *variables, struct bytes assignment)
{
    const char *sign = memchr(assignment.data, '=', assignment.len);
    Py_ssize_t all = (Py_ssize_t)assignment.len, len = sign ? sign - assignment.data : all;
    AUTO_OBJECT name = PyBytes_FromStringAndSize(assignment.data, len);
    AUTO_OBJECT value = PyBytes_FromStringAndSize(sign ? sign + 1 : "", sign ? all - len - 1 : 0);
    if (!name || !value)
        return false;
    if (setenv(PyBytes_AsString(name), PyBytes_AsString(value), 1) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    return PyDict_SetItem(variables, name, value) == 0;
}

static bool insert_text(PyObject *list, Py_ssize_t at, struct bytes text)
{
    AUTO_OBJECT item = PyUnicode_DecodeFSDefaultAndSize(text.data, (Py_ssize_t)text.len);
    return item && PyList_Insert(list, at, item) == 0;
}

/* As script.enter() does. Returns the new `__main__`. */
static PyObject *enter(const struct scene *scene, const struct frame *request)
{
    AUTO_OBJECT argv = PyList_New(0);
    bool ok = argv && insert_text(argv, 0, frame_get(request, "path"));
    for (struct bytes pairs = request->pairs, key, value; ok && frame_next(&pairs, &key, &value);) {
        if (bytes_equal(key, "arg"))
            ok = insert_text(argv, PY_SSIZE_T_MAX, value);
        else if (bytes_equal(key, "env"))
            ok = set_variable(scene->variables, value);
    }
    AUTO_OBJECT main = ok ? PyModule_New("__main__") : NULL;
    if (!main)
        return NULL;
    PyObject *path = PyList_GetItem(argv, 0), *names = PyModule_GetDict(main);
    PyObject *modules = PyImport_GetModuleDict();
    AUTO_OBJECT annotations = PyDict_New();
    ok = annotations && PySys_SetObject("argv", argv) == 0 &&
         PyList_SetSlice(PySys_GetObject("orig_argv"), 1, PY_SSIZE_T_MAX, argv) == 0 &&
         insert_text(PySys_GetObject("path"), 0, frame_get(request, "path0")) &&
         PyDict_Update(names, scene->main_names) == 0 &&
         (!PyDict_GetItemString(names, "__annotations__") ||
          PyDict_SetItemString(names, "__annotations__", annotations) == 0) &&
         PyDict_SetItemString(names, "__file__", path) == 0 &&
         PyObject_SetAttrString(PyDict_GetItemString(names, "__loader__"), "path", path) == 0 &&
         PyDict_DelItemString(modules, "__main__") == 0 &&
         PyDict_SetItemString(modules, "__main__", main) == 0;
    return ok ? main : NULL;
}

static PyObject *compile(const struct frame *request)
{
    struct bytes code = frame_get(request, "code"), path = frame_get(request, "path");
    AUTO_FREE char *source = mem_copy(code.data, code.len);
    AUTO_FREE char *name = mem_copy(path.data, path.len);
    return Py_CompileString(source, name, Py_file_input);
}

static bool winds_down(const struct scene *scene)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(scene->wound_down); i++)
        if (PyDict_GetItem(PySys_GetObject("modules"), PyTuple_GetItem(scene->wound_down, i)))
            return true;
    return false;
}

/* Would runner.conclude() have nothing to do but to say that the program has succeeded? */
static bool is_spent(const struct scene *scene)
{
    if (PySys_GetObject("stdout") != PySys_GetObject("__stdout__") ||
        PySys_GetObject("stderr") != PySys_GetObject("__stderr__") ||
        ending_has_work_left(scene->collector) || winds_down(scene))
        return false;
    AUTO_OBJECT threads = PyObject_CallObject(scene->count_threads, NULL);
    PyErr_Clear();
    return threads && PyObject_Not(threads) && is_channel_ours(scene);
}

static struct buf last_frame(const struct scene *scene)
{
    struct bytes head = object_bytes(scene->done);
    struct buf frame = buf_with_max(KIB);
    buf_add(&frame, head.data, head.len);
    buf_printf(&frame, "%018" PRIu64, clock_us());
    return frame;
}

/* spare.py rehearses the rest. */
static void rehearse_end(const struct scene *scene)
{
    is_spent(scene);
    struct buf frame = last_frame(scene);
    buf_free(&frame);
}

/* As runner.finish() does. */
static _Noreturn void finish(const struct scene *scene)
{
    ending_end_c_runtime();
    struct buf frame = last_frame(scene);
    char nothing;
    if (fd_write_all(CHANNEL_FD, frame.data, frame.len) == 0)
        read_or_exit(&nothing, 1);
    _exit(0);
}

static PyObject *execute(const struct scene *scene, const struct frame *request, PyObject *code)
{
    struct bytes verdict = object_bytes(scene->no_findings);
    if (fd_write_all(CHANNEL_FD, verdict.data, verdict.len) < 0)
        _exit(1);
    PyObject *main = enter(scene, request);
    if (!main)
        return NULL;
    PyObject *names = PyModule_GetDict(main);
    if (PyList_Append(scene->found, names) < 0)
        _exit(1);
    /* This very call would count toward the program's recursion limit. */
    Py_LeaveRecursiveCall();
    PyObject *result = PyEval_EvalCode(code, names, names);
    Py_EnterRecursiveCall("");
    if (result && is_spent(scene))
        finish(scene);
    return result;
}

PyObject *native_attend(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct scene scene;
    if (!PyArg_ParseTuple(arguments, "OO(SSOO)(OOOS)", &scene.engine, &scene.found,
                          &scene.always_watched, &scene.no_findings, &scene.main_names,
                          &scene.variables, &scene.collector, &scene.count_threads,
                          &scene.wound_down, &scene.done) ||
        !adopt(&scene))
        return NULL;
    for (;;) {
        AUTO_OBJECT data = receive();
        struct frame frame;
        if (!data || frame_parse(object_bytes(data), SIZE_MAX, &frame) <= 0)
            _exit(1);
        if (can_skip(&frame))
            continue;
        if (bytes_equal(frame.type, "expect"))
            rehearse_end(&scene);
        bool is_ours = bytes_equal(frame.type, "run") && is_plain(&frame) &&
                       screen_passes(&frame, object_bytes(scene.always_watched));
        AUTO_OBJECT code = is_ours ? compile(&frame) : NULL;
        if (code)
            return execute(&scene, &frame, code);
        return PyList_Append(scene.found, data) < 0 || is_ours ? NULL : Py_BuildValue("");
    }
}
