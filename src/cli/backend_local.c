/* One request on our own engine. The loop must never block on our reader, or a pager that nobody
 * scrolls would hold up the run's deadline. O_NONBLOCK is no way out: the shell shares these
 * descriptors. So we write only what poll() promises room for, and pause the run for the rest. */
#include "cli/backend_local.h"

#include "base/fd.h"
#include "cli/jobcontrol.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKLOG_MAX GIB

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGTSTP};

struct outlet {
    struct job *job;
    int fd;
    size_t stride; /* the most that can be written without blocking, once there is room */
    struct buf backlog;
    struct event *writable;
};

struct job {
    struct event_base *events;
    struct run *run; /* NULL once it is done */
    struct ending *ending;
    int rc;          /* of a refusal that came later, */
    struct err *err; /* and why */
    struct outlet outlets[2];
    struct event *signals[COUNT_OF(stop_signals)];
    sigset_t mask; /* as it was before */
    bool paused;
};

static bool output_is_lost(const struct ending *ending)
{
    return ending->signal == SIGPIPE || ending->lost_errno;
}

static void lose_output(struct job *job, int code)
{
    if (code == EPIPE)
        job->ending->signal = SIGPIPE;
    else
        job->ending->lost_errno = code;
    if (job->run)
        run_cancel(job->run);
}

/* Returns how much of `data` is dealt with. */
static size_t write_some(struct outlet *outlet, struct bytes data, int patience_ms)
{
    size_t done = 0;
    struct pollfd room = {outlet->fd, POLLOUT};
    while (done < data.len && !output_is_lost(outlet->job->ending)) {
        if (poll(&room, 1, patience_ms) <= 0)
            return done;
        size_t len = data.len - done < outlet->stride ? data.len - done : outlet->stride;
        ssize_t written = write(outlet->fd, data.data + done, len);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR && errno != EAGAIN)
            lose_output(outlet->job, errno);
    }
    return data.len;
}

static void drain(struct outlet *outlet, int patience_ms)
{
    buf_consume(&outlet->backlog, write_some(outlet, buf_bytes(&outlet->backlog), patience_ms));
}

static void follow_backlog(struct outlet *outlet)
{
    struct job *job = outlet->job;
    if (outlet->backlog.len)
        event_add(outlet->writable, NULL);
    bool behind = job->outlets[0].backlog.len || job->outlets[1].backlog.len;
    if (job->run && behind != job->paused)
        run_pause_output(job->run, job->paused = behind);
}

static void on_writable(evutil_socket_t fd, short what, void *outlet)
{
    (void)fd, (void)what;
    drain(outlet, 0);
    follow_backlog(outlet);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct job *job = context;
    struct outlet *outlet = &job->outlets[stream];
    ending_note_output(job->ending, stream, data);
    size_t done = outlet->backlog.len ? 0 : write_some(outlet, data, 0);
    if (done < data.len && buf_add(&outlet->backlog, data.data + done, data.len - done) < 0)
        lose_output(job, ENOBUFS);
    follow_backlog(outlet);
}

static void on_done(void *context, const struct outcome *outcome)
{
    struct job *job = context;
    job->run = NULL;
    job->ending->result = json_incref(outcome->result);
    job->ending->audit_failed = outcome->audit_failed;
}

static void on_failed(void *context, const struct err *err)
{
    struct job *job = context;
    job->run = NULL;
    job->rc = err_refuse(job->err, err->kind, "%s", err->text);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct job *job = context;
    job->ending->signal = (int)number;
    if (job->run)
        run_cancel(job->run);
}

static void job_prepare(struct job *job)
{
    job->mask = jobcontrol_block(false);
    for (int i = 0; i < 2; i++) {
        struct outlet *outlet = &job->outlets[i];
        int fd = i == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
        struct stat info;
        bool file = fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
        *outlet = (struct outlet){job, fd, file ? SIZE_MAX : PIPE_BUF, buf_with_max(BACKLOG_MAX),
                                  event_new(job->events, fd, EV_WRITE, on_writable, outlet)};
    }
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction now;
        job->signals[i] = evsignal_new(job->events, stop_signals[i], on_signal, job);
        /* What nohup or a shell's & ignores stays ignored. */
        if (sigaction(stop_signals[i], NULL, &now) == 0 && now.sa_handler != SIG_IGN)
            evsignal_add(job->signals[i], NULL);
    }
}

/* The run is over, so now we may wait for our reader, and a signal may simply end us. */
static void job_finish(struct job *job)
{
    jobcontrol_restore(&job->mask);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        event_free(job->signals[i]);
    for (size_t i = 0; i < COUNT_OF(job->outlets); i++) {
        event_free(job->outlets[i].writable);
        drain(&job->outlets[i], job->ending->signal ? 0 : -1);
        buf_free(&job->outlets[i].backlog);
    }
}

int backend_local(struct event_base *events, struct engine *engine, const struct request *request,
                  bool stream, struct ending *ending, struct err *err)
{
    struct job job = {events, .ending = ending, .err = err};
    struct run_hooks hooks = {stream ? on_output : NULL, on_done, on_failed, &job};
    job_prepare(&job);
    int rc = engine_submit(engine, request, &hooks, &job.run, err);
    while (rc == 0 && job.run)
        if (event_base_loop(job.events, EVLOOP_ONCE) != 0)
            abort(); /* the engine holds pointers into this frame */
    job_finish(&job);
    return rc < 0 ? rc : job.rc;
}
