#include "sandbox/errand.h"

#include "base/fd.h"
#include "io/loop.h"

#include <sys/socket.h>

struct errand {
    errand_done *done;
    void *context;
    int code; /* why it could not be sent */
    struct event *answered;
};

void errand_cancel(struct errand *errand)
{
    if (errand)
        loop_close(&errand->answered);
    free(errand);
}

static void on_answered(int fd, short what, void *context)
{
    (void)what;
    struct errand errand = *(struct errand *)context;
    struct report answer = {0};
    int fds[PTY_ENDS] = {-1, -1};
    int rc = errand.code ? errand.code : report_receive(fd, &answer, fds, COUNT_OF(fds));
    errand_cancel(context);
    /* The kernel drops descriptors that we have no room for, and with them the answer. */
    errand.done(errand.context, rc == -EBADMSG ? -EMFILE : rc < 0 ? rc : answer.value, fds);
    fd_close_each(fds, COUNT_OF(fds));
}

static struct errand *start(struct init_link *link, const struct report *report, errand_done *done,
                            void *context)
{
    int ends[2] = {-1, -1};
    int rc = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0
                 ? -errno
                 : init_link_send_errand(link, report, &ends[1]);
    fd_close(&ends[1]);
    struct errand *errand = mem_alloc(sizeof *errand);
    *errand = (struct errand){done, context, rc};
    errand->answered =
        loop_event(init_link_events(link), ends[0], rc < 0 ? 0 : EV_READ, on_answered, errand);
    if (rc == 0 && event_add(errand->answered, NULL) < 0)
        errand->code = -ENOMEM;
    if (errand->code)
        loop_wake(errand->answered);
    return errand;
}

struct errand *errand_open_pty(struct init_link *link, errand_done *done, void *context)
{
    return start(link, &(struct report){.kind = REPORT_OPEN_PTY}, done, context);
}

struct errand *errand_connect(struct init_link *link, uint16_t port, errand_done *done,
                              void *context)
{
    return start(link, &(struct report){.kind = REPORT_CONNECT, .value = port}, done, context);
}
