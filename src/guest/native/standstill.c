#include "guest/native/standstill.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#define FRAME_MAX (4 * MIB)

int standstill_begin(struct standstill *still, struct err *err)
{
    const int ours[] = {still->link, still->fork_link, still->image, -1};
    still->signal_mask = raw_set_signal_mask(UINT64_MAX);
    still->frame = raw_buf(FRAME_MAX);
    int rc = threads_stop(&still->threads, still->avoid, still->avoid_len, err);
    if (rc == 0)
        return descriptors_note(&still->descriptors, ours, still->image >= 0, err);
    still->threads = (struct threads){0};
    return rc;
}

void standstill_begin_frame(struct standstill *still, const char *type)
{
    buf_truncate(&still->frame, 0);
    frame_begin(&still->frame, type);
}

static int send_to(struct standstill *still, int fd)
{
    frame_end(&still->frame, 0);
    return still->frame.overflowed ? -ENOMEM
                                   : raw_write_all(fd, still->frame.data, still->frame.len);
}

void standstill_send(struct standstill *still)
{
    if (send_to(still, still->link) < 0)
        raw(SYS_exit_group, 0);
}

static void send_refusal(struct standstill *still, int fd, const struct err *err)
{
    standstill_begin_frame(still, "refused");
    frame_add_text(&still->frame, "text", err->text);
    send_to(still, fd);
}

void standstill_decline(struct standstill *still, int fd)
{
    struct err err;
    err_set(&err, -ENOTSUP,
            "the interpreter was restored from an earlier release, and can't do that");
    send_refusal(still, fd, &err);
}

void standstill_give_up(struct standstill *still, const struct err *err)
{
    send_refusal(still, still->link, err);
    raw(SYS_exit_group, 1);
    __builtin_unreachable();
}

static void close_what_is_for_the_fork(const struct standstill *still)
{
    raw_close_at(&still->fork_link);
    raw_close_at(&still->image);
}

PyObject *standstill_refuse(struct standstill *still, const struct err *err)
{
    send_refusal(still, still->fork_link, err);
    close_what_is_for_the_fork(still);
    return standstill_end(still);
}

/* By way of a process that ends at once, so that the program's wait() never meets the fork. That
 * go-between borrows our memory, so the page tables, which are most of a fork's cost, are copied
 * only once. */
static __attribute__((noinline)) bool fork_orphan(void)
{
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t go_between = vfork();
    if (go_between == 0) {
        if (threads_fork() == 0)
            return true;
        _exit(0);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (go_between > 0)
        raw(SYS_wait4, go_between, NULL, 0, NULL);
    return false;
}

bool standstill_fork_again(const struct standstill *still, int fd)
{
    if (fd < 0 || !fork_orphan())
        return false;
    raw(SYS_dup3, fd, still->link, O_CLOEXEC);
    raw(SYS_close, fd);
    raw(SYS_setpgid, 0, 0);
    return true;
}

bool standstill_fork(struct standstill *still)
{
    if (standstill_fork_again(still, still->fork_link))
        return true;
    close_what_is_for_the_fork(still);
    struct pollfd link = {still->link, POLLIN};
    while (still->threads.count && raw(SYS_ppoll, &link, 1, NULL, NULL, 0) == -EINTR)
        continue;
    return false;
}

static void clean_up(struct standstill *still)
{
    descriptors_free(&still->descriptors);
    raw_buf_free(&still->frame);
    raw_set_signal_mask(still->signal_mask);
}

PyObject *standstill_end(struct standstill *still)
{
    threads_release(&still->threads);
    clean_up(still);
    return Py_BuildValue("");
}

PyObject *standstill_go_on(struct standstill *still, struct buf *answer)
{
    struct err err;
    frame_add_number(answer, "company", still->descriptors.has_company);
    if (threads_revive(&still->threads, answer, &err) < 0)
        standstill_give_up(still, &err);
    clean_up(still);
    PyObject *body = PyBytes_FromStringAndSize(answer->data + sizeof(uint32_t),
                                               (Py_ssize_t)(answer->len - sizeof(uint32_t)));
    raw_buf_free(answer);
    return body;
}
