/* A mark: a fork of the interpreter that waits, with its threads stopped, until it is called on. */
#include "guest/native/descriptors_remake.h"
#include "guest/native/image/file_ids.h"
#include "guest/native/mapped_files.h"
#include "guest/native/native.h"
#include "guest/native/semaphores.h"
#include "guest/native/standstill.h"

#include <sys/socket.h>
#include <sys/time.h>

#define REQUEST_MAX (16 * MIB)
#define READ_SIZE (64 * KIB)

/* What a fork does not keep by itself, beside threads and descriptors. */
struct extras {
    struct buf semaphores;
    struct itimerval timers[ITIMER_PROF + 1];
};

PyObject *native_prepare_worker(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    descriptors_note_streams();
    return PyBool_FromLong(threads_prepare());
}

/* Sets `*fd` if a descriptor comes too. */
static long read_more(int link, struct buf *input, int *fd)
{
    _Alignas(struct cmsghdr) char extra[CMSG_SPACE(sizeof *fd)];
    struct iovec room = {buf_reserve(input, READ_SIZE), READ_SIZE};
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = extra, .msg_controllen = sizeof extra};
    long len = room.iov_base ? raw(SYS_recvmsg, link, &message, MSG_CMSG_CLOEXEC) : -ENOMEM;
    if (len <= 0)
        return len;
    buf_commit(input, (size_t)len);
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA((struct cmsghdr *)extra), sizeof *fd);
    return len;
}

/* Returns the descriptor that came with it, or -1. The process ends when the engine hangs up, which
 * is how it drops a mark. */
static int receive(int link, struct buf *input, struct frame *request)
{
    int fd = -1;
    ssize_t size = 0;
    for (buf_truncate(input, 0); size == 0;)
        size = read_more(link, input, &fd) > 0 ? frame_parse(buf_bytes(input), REQUEST_MAX, request)
                                               : -1;
    if (size < 0)
        raw(SYS_exit_group, 0);
    return fd;
}

/* Returns in the process that is to go on: this one on `resume`, and a fork of it on `copy`. */
static void wait_for_call(struct standstill *still, struct buf *input, struct frame *request)
{
    for (;;) {
        int fd = receive(still->link, input, request);
        if (bytes_equal(request->type, "resume"))
            return;
        if (!bytes_equal(request->type, "copy"))
            standstill_decline(still, fd);
        else if (standstill_fork_again(still, fd))
            return;
        raw_close_at(&fd);
    }
}

static int rewind_files(const struct descriptors *all, const struct frame *request,
                        struct buf *answer, struct err *err)
{
    struct file_ids ids;
    bool has_moved = frame_get(request, "moved").len;
    if (has_moved)
        file_ids_find(&ids, all);
    int rc = descriptors_rewind(all, request, answer, err);
    if (has_moved)
        file_ids_renew(&ids, request);
    mapped_files_rewind(all, answer);
    return rc;
}

static PyObject *be_mark(struct standstill *still, const struct extras *extras)
{
    descriptors_let_go(&still->descriptors, still->link);
    standstill_begin_frame(still, "paused");
    frame_add_number(&still->frame, "pid", raw(SYS_getpid));
    frame_add_number(&still->frame, "threads", (int64_t)still->threads.count);
    descriptors_add_facts(&still->descriptors, &still->frame);
    standstill_send(still);

    struct err err;
    struct frame request = {0};
    struct buf input = raw_buf(REQUEST_MAX);
    wait_for_call(still, &input, &request);
    if (rewind_files(&still->descriptors, &request, &input, &err) < 0)
        standstill_give_up(still, &err);
    semaphores_rewind(&extras->semaphores);
    for (size_t i = 0; i < COUNT_OF(extras->timers); i++)
        raw(SYS_setitimer, i, &extras->timers[i], NULL);
    threads_skip_ids(&still->threads);
    return standstill_go_on(still, &input);
}

PyObject *native_fork_mark(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct err err;
    struct standstill still = {.image = -1};
    int has_locks;
    if (!PyArg_ParseTuple(arguments, "iip", &still.link, &still.fork_link, &has_locks))
        return NULL;
    if (standstill_begin(&still, &err) < 0)
        return standstill_refuse(&still, &err);
    struct extras extras = {0};
    if ((has_locks || still.threads.count) && !still.descriptors.has_company)
        extras.semaphores = semaphores_note();
    for (size_t i = 0; i < COUNT_OF(extras.timers); i++)
        raw(SYS_getitimer, i, &extras.timers[i]);
    PyObject *answer = standstill_fork(&still) ? be_mark(&still, &extras) : standstill_end(&still);
    raw_buf_free(&extras.semaphores);
    return answer;
}
