/* The process tricks that sessions need. */
#include "guest/native/native.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

PyObject *native_become_supervisor(PyObject *module, PyObject *brokered)
{
    (void)module;
    /* A second wall, behind no ptrace and no writing to /proc. A broker must read our calls, and a
     * watchdog that must see into every process has it refused. */
    if (!PyObject_IsTrue(brokered))
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    return Py_BuildValue("");
}

PyObject *native_become_ordinary(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    return Py_BuildValue("");
}

/* A handler must not run in a child that shares our memory, nor hear of that child. */
static sigset_t block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

/* A group is named after a process, and ours has been used. One that has ended will do. */
PyObject *native_leave_process_group(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    sigset_t before = block_signals();
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t founder = vfork();
    if (founder == 0)
        _exit(setpgid(0, 0) < 0);
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (founder > 0) {
        setpgid(0, founder);
        waitpid(founder, NULL, 0);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return Py_BuildValue("");
}

/* A number that grows whenever a child is reaped. */
PyObject *native_child_work(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return PyLong_FromLong(usage.ru_minflt + usage.ru_nvcsw);
}
