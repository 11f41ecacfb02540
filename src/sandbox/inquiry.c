#include "sandbox/inquiry.h"

#include "base/fd.h"
#include "sandbox/confine.h"
#include "sandbox/landlock.h"
#include "sandbox/process.h"
#include "sandbox/rules.h"
#include "sandbox/syscalls.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int confine_to_reading(const int streams[3], struct err *err)
{
    int rc = confine_place_fds(streams, (int[]){0, 1, 2}, 3, err);
    if (rc < 0)
        return rc;
    /* The thread that asks may have every signal blocked. It waits for us, so its death is the
     * engine's. */
    sigset_t none;
    sigemptyset(&none);
    if (fd_close_others(NULL, 0) < 0 || setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return err_sys(err, "detach from the engine");
    if ((rc = process_keep_capabilities(0, err)) < 0)
        return rc;
    if (landlock_abi()) {
        AUTO_FD ruleset = rules_for_probe(err);
        if (ruleset < 0 || (rc = landlock_enter(ruleset, err)) < 0)
            return ruleset < 0 ? ruleset : rc;
    }
    /* With nobody listening, all that a broker would decide is refused. */
    return syscalls_load(SYSCALLS_BASE | SYSCALLS_SEAL | SYSCALLS_BROKER, NULL, err);
}

static _Noreturn void become(const struct inquiry *inquiry, const int streams[3])
{
    struct err err;
    if (confine_to_reading(streams, &err) == 0) {
        execve(inquiry->argv[0], inquiry->argv, inquiry->env);
        err_sys(&err, "it can't be executed");
    }
    fd_write_all(STDERR_FILENO, err.text, strlen(err.text));
    _exit(1);
}

static int explain(int errors_fd, int status, struct err *err)
{
    AUTO_BUF errors = buf_with_max(MIB);
    if (lseek(errors_fd, 0, SEEK_SET) == 0)
        fd_read_all(errors_fd, &errors);
    while (errors.len && errors.data[errors.len - 1] == '\n')
        buf_truncate(&errors, errors.len - 1);
    const char *last = strrchr(buf_text(&errors), '\n');
    if (errors.len)
        return err_set(err, -EINVAL, "%.160s", last ? last + 1 : errors.data);
    return err_set(err, -EINVAL, WIFEXITED(status) ? "it exited with %d" : "it died of signal %d",
                   WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

static int await_answer(const struct inquiry *inquiry, const int streams[3], struct buf *answer,
                        struct err *err)
{
    pid_t pid = fork();
    if (pid == 0)
        become(inquiry, streams);
    if (pid < 0)
        return err_sys(err, "fork");
    AUTO_FD process = process_open(pid);
    int rc = process < 0 ? err_sys(err, "watch it") : 0, status = 0;
    if (rc == 0 && TEMP_FAILURE_RETRY(
                       poll(&(struct pollfd){process, POLLIN}, 1, (int)inquiry->timeout_ms)) != 1)
        rc = err_set(err, -EINVAL, "it did not answer");
    kill(-pid, SIGKILL); /* its group, whose number is safe from reuse until we reap it */
    kill(pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 && rc == 0)
        rc = err_sys(err, "wait for it");
    if (rc < 0 || status != 0)
        return rc < 0 ? rc : explain(streams[2], status, err);
    if (lseek(streams[1], 0, SEEK_SET) < 0 || fd_read_all(streams[1], answer) < 0)
        return err_set(err, -EINVAL, "its answer is too long");
    return 0;
}

int inquiry_run(const struct inquiry *inquiry, struct buf *answer, struct err *err)
{
    AUTO_FD question = fd_from_bytes("question", inquiry->input);
    if (question < 0)
        return err_set(err, question, "make a memory file: %s", strerror(-question));
    AUTO_FD output = memfd_create("answer", MFD_CLOEXEC);
    AUTO_FD errors = output < 0 ? -1 : memfd_create("errors", MFD_CLOEXEC);
    if (errors < 0)
        return err_sys(err, "make a memory file");
    return await_answer(inquiry, (int[]){question, output, errors}, answer, err);
}
