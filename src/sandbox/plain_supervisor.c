#include "sandbox/plain_supervisor.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/frame.h"
#include "base/strlist.h"
#include "sandbox/fixed_fds.h"
#include "sandbox/pty.h"
#include "sandbox/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define INPUT_MAX (64 * MIB)
#define READ_SIZE (64 * KIB)
#define FDS_MAX 32
#define STREAMS 3

/* A step's script, which is removed when its process has ended. */
struct script {
    pid_t pid;
    char *path;
};

struct supervisor {
    struct buf input;
    int fds[FDS_MAX]; /* they arrive no later than the frame that they belong to */
    size_t fd_count;
    struct script script;
};

struct fact {
    const char *key;
    int64_t value;
};

static void tell(const char *type, const struct fact *facts, size_t count)
{
    AUTO_BUF frame = buf_with_max(KIB);
    size_t mark = frame_begin(&frame, type);
    for (size_t i = 0; i < count; i++)
        frame_add_number(&frame, facts[i].key, facts[i].value);
    frame_end(&frame, mark);
    if (fd_write_all(CHANNEL_FD, frame.data, frame.len) < 0)
        _exit(1);
}

static void answer(const struct frame *request, const char *key, int64_t value)
{
    struct fact facts[] = {{"id", frame_get_number(request, "id", 0)}, {key, value}};
    tell("answer", facts, COUNT_OF(facts));
}

static char *text_of(const struct frame *request, const char *key)
{
    struct bytes value = frame_get(request, key);
    return value.data ? mem_copy(value.data, value.len) : NULL;
}

/* -1 for one that the kernel had no room for. */
static int take_fd(struct supervisor *supervisor)
{
    if (!supervisor->fd_count)
        return -1;
    int fd = supervisor->fds[0];
    memmove(supervisor->fds, supervisor->fds + 1, --supervisor->fd_count * sizeof(int));
    return fd;
}

static int take_streams(const int *streams, size_t count)
{
    if (count == 1)
        return setsid() < 0 ? -errno : pty_adopt(streams[0]);
    for (int place = 0; place < STREAMS; place++)
        if (dup2(streams[place], place) < 0)
            return -errno;
    return setpgid(0, 0) < 0 ? -errno : 0;
}

/* In the fork. Returns only if it fails, with the errno. */
static int execute(const struct frame *request, const char *script, const int *streams,
                   size_t count)
{
    struct strlist argv = {0};
    int64_t script_at = script ? frame_get_number(request, "script_at", 0) : -1;
    for (struct bytes rest = request->pairs, key, value; frame_next(&rest, &key, &value);) {
        if (bytes_equal(key, "env"))
            putenv(mem_copy(value.data, value.len));
        else if (bytes_equal(key, "arg"))
            strlist_push(&argv, mem_copy(value.data, value.len));
        if ((int64_t)argv.count == script_at)
            strlist_add(&argv, script);
    }
    AUTO_FREE char *cwd = text_of(request, "cwd");
    sigset_t none;
    sigemptyset(&none);
    int rc = argv.count ? take_streams(streams, count) : -EINVAL;
    if (rc < 0)
        return -rc;
    if ((!cwd || chdir(cwd) == 0) && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(argv.items[0], argv.items);
    return errno;
}

/* Returns the pid, or a negative errno. */
static int spawn(const struct frame *request, const char *script, const int *streams, size_t count)
{
    int failure[2], cause = 0;
    if (pipe2(failure, O_CLOEXEC) < 0)
        return -errno;
    pid_t pid = fork();
    if (pid == 0) {
        cause = execute(request, script, streams, count);
        fd_write_all(failure[1], &cause, sizeof cause);
        _exit(1);
    }
    if (pid < 0)
        cause = errno;
    fd_close(&failure[1]);
    if (pid > 0 && read(failure[0], &cause, sizeof cause) < 0)
        cause = errno;
    fd_close(&failure[0]);
    return cause ? -cause : pid;
}

static void drop_script(struct script *script)
{
    if (script->path)
        unlink(script->path);
    free(script->path);
    *script = (struct script){0};
}

/* Steps come one at a time, so there is never a second. */
static int save_script(struct script *script, const struct frame *request)
{
    const char *shared = getenv("FUMEHOOD_SHM");
    AUTO_FREE char *folder = mem_printf("%s/.fumehood", shared ? shared : "/dev/shm");
    AUTO_FREE char *name = text_of(request, "name");
    struct bytes code = frame_get(request, "code");
    drop_script(script);
    script->path = mem_printf("%s/%s", folder, name);
    if (mkdir(folder, 0777) < 0 && errno != EEXIST)
        return -errno;
    AUTO_FD fd = open(script->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return fd < 0 ? -errno : fd_write_all(fd, code.data, code.len);
}

static void start_program(struct supervisor *supervisor, const struct frame *request)
{
    int streams[STREAMS];
    size_t count = frame_get(request, "terminal").data ? 1 : STREAMS;
    for (size_t i = 0; i < count; i++)
        streams[i] = take_fd(supervisor);
    AUTO_FREE char *path = text_of(request, "path");
    bool saves = !path && frame_get(request, "code").data;
    int rc = streams[count - 1] < 0 ? -EMFILE
             : saves                ? save_script(&supervisor->script, request)
                                    : 0;
    if (rc == 0)
        rc = spawn(request, saves ? supervisor->script.path : path, streams, count);
    if (saves)
        supervisor->script.pid = rc;
    fd_close_each(streams, count);
    answer(request, rc < 0 ? "errno" : "pid", abs(rc));
}

/* Never the init, this process, or all processes. */
static void send_to(int64_t target, int signal)
{
    if (llabs(target) > 1 && llabs(target) <= INT32_MAX && llabs(target) != getpid())
        kill((pid_t)target, signal);
}

static void signal_group(struct supervisor *supervisor, const struct frame *request)
{
    (void)supervisor;
    pid_t pid = (pid_t)frame_get_number(request, "pid", 0), group = getpgid(pid);
    /* If it is gone, the engine has been told so. */
    if (group > 0)
        send_to(group == getpgrp() ? pid : -group, (int)frame_get_number(request, "signal", 0));
}

static void kill_group(struct supervisor *supervisor, const struct frame *request)
{
    (void)supervisor;
    send_to(-frame_get_number(request, "pid", 0), SIGKILL);
}

static void signal_each(struct supervisor *supervisor, const struct frame *request)
{
    (void)supervisor;
    int signal = (int)frame_get_number(request, "signal", 0);
    for (struct bytes rest = request->pairs, key, value; frame_next(&rest, &key, &value);) {
        AUTO_FREE char *number = mem_copy(value.data, value.len);
        if (bytes_equal(key, "pid"))
            send_to(strtoll(number, NULL, 10), signal);
    }
    answer(request, "errno", 0);
}

static const struct {
    const char *type;
    void (*handle)(struct supervisor *supervisor, const struct frame *request);
} handlers[] = {
    {"spawn", start_program},
    {"signal", signal_group},
    {"kill_group", kill_group},
    {"signal_each", signal_each},
};

/* Exits when the engine hangs up. */
static void receive(struct supervisor *supervisor)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof supervisor->fds)];
    } rights = {0};
    struct iovec room = {buf_reserve(&supervisor->input, READ_SIZE), READ_SIZE};
    struct msghdr message = {
        .msg_iov = &room,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN((FDS_MAX - supervisor->fd_count) * sizeof(int)),
    };
    ssize_t len = TEMP_FAILURE_RETRY(recvmsg(CHANNEL_FD, &message, MSG_CMSG_CLOEXEC));
    if (len <= 0)
        _exit(len < 0);
    buf_commit(&supervisor->input, (size_t)len);
    size_t size = CMSG_FIRSTHDR(&message) ? rights.header.cmsg_len - CMSG_LEN(0) : 0;
    memcpy(supervisor->fds + supervisor->fd_count, CMSG_DATA(&rights.header), size);
    supervisor->fd_count += size / sizeof(int);
}

static void serve(struct supervisor *supervisor)
{
    receive(supervisor);
    struct frame request;
    for (ssize_t size; (size = frame_parse(buf_bytes(&supervisor->input), INPUT_MAX, &request)) > 0;
         buf_consume(&supervisor->input, (size_t)size))
        for (size_t i = 0; i < COUNT_OF(handlers); i++)
            if (bytes_equal(request.type, handlers[i].type))
                handlers[i].handle(supervisor, &request);
}

static void reap(struct supervisor *supervisor, int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) < 0)
        return;
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        struct fact facts[] = {
            {"pid", pid},
            {"status", status},
            {"peak_kib", usage.ru_maxrss},
            {"cpu_us", (int64_t)(tree_time_us(usage.ru_utime) + tree_time_us(usage.ru_stime))},
            {"at_us", (int64_t)clock_us()},
        };
        tell("exited", facts, COUNT_OF(facts));
        if (pid == supervisor->script.pid)
            drop_script(&supervisor->script);
    }
}

void plain_supervisor_main(bool brokered)
{
    struct supervisor supervisor = {buf_with_max(INPUT_MAX)};
    sigset_t all, children;
    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    /* A second wall, behind no ptrace and no writing to /proc. A watchdog has it refused. */
    if (!brokered)
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    struct pollfd watched[] = {{signalfd(-1, &children, SFD_CLOEXEC), POLLIN},
                               {CHANNEL_FD, POLLIN}};
    if (watched[0].fd < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        _exit(1);
    tell("opened", NULL, 0);
    while (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) > 0) {
        if (watched[0].revents)
            reap(&supervisor, watched[0].fd);
        if (watched[1].revents)
            serve(&supervisor);
    }
    _exit(1);
}
