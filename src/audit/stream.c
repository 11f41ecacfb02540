#include "audit/stream.h"

#include "base/clock.h"
#include "base/fd.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

int stream_check_stdout(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};
    return poll(&out, 1, 0) <= 0 ? 0 : out.revents & POLLNVAL ? -EBADF : -EPIPE;
}

/* Standard output is not ours to make non-blocking; a pipe that polls ready takes PIPE_BUF. */
static ssize_t write_some(const char *data, size_t len, unsigned patience_ms)
{
    struct pollfd out = {.fd = STDOUT_FILENO, .events = POLLOUT};
    if (TEMP_FAILURE_RETRY(poll(&out, 1, (int)patience_ms)) <= 0)
        return -ETIMEDOUT;
    if (!(out.revents & POLLOUT) || out.revents & POLLERR)
        return -EPIPE;
    ssize_t written = write(STDOUT_FILENO, data, len < PIPE_BUF ? len : PIPE_BUF);
    return written >= 0 ? written : errno == EINTR || errno == EAGAIN ? 0 : -errno;
}

int stream_write_stdout(struct bytes line, bool *torn, unsigned patience_ms)
{
    while (*torn) {
        ssize_t written = write_some("\n", 1, patience_ms);
        if (written < 0)
            return (int)written;
        *torn = !written;
    }
    for (size_t done = 0; done < line.len;) {
        ssize_t written = write_some(line.data + done, line.len - done, patience_ms);
        if (written < 0)
            return (int)written;
        done += (size_t)written;
        patience_ms = STREAM_PATIENCE_MS;
        *torn = done && done < line.len;
    }
    return 0;
}

static int set_patience(int fd, unsigned ms)
{
    struct timeval patience = clock_interval(ms);
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static int connect_syslog(int type, unsigned patience_ms)
{
    static const struct sockaddr_un address = {AF_UNIX, "/dev/log"};
    AUTO_FD fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || set_patience(fd, patience_ms) < 0 ||
        connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        return errno == EAGAIN ? -ETIMEDOUT : -errno;
    return fd_take(&fd);
}

int stream_check_syslog(int *socket_fd, unsigned patience_ms)
{
    if (*socket_fd >= 0)
        return 0;
    int fd = connect_syslog(SOCK_DGRAM, patience_ms);
    if (fd == -EPROTOTYPE)
        fd = connect_syslog(SOCK_STREAM, patience_ms);
    *socket_fd = fd < 0 ? -1 : fd;
    return fd < 0 ? fd : 0;
}

/* Not syslog(3), which hides every failure. */
static int send_syslog(int *socket_fd, struct bytes line, unsigned patience_ms)
{
    int rc = stream_check_syslog(socket_fd, patience_ms);
    if (rc < 0)
        return rc;
    if (set_patience(*socket_fd, patience_ms) < 0)
        return -errno;
    char header[48];
    int len = snprintf(header, sizeof header, "<%d>fumehood[%d]: ", LOG_AUTHPRIV | LOG_INFO,
                       (int)getpid());
    struct iovec parts[] = {{header, (size_t)len}, {(void *)line.data, line.len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(*socket_fd, &message, MSG_NOSIGNAL));
    if (sent == (ssize_t)(len + line.len))
        return 0;
    rc = sent >= 0 || errno == EAGAIN ? -ETIMEDOUT : -errno;
    fd_close(socket_fd);
    return rc;
}

int stream_write_syslog(int *socket_fd, struct bytes line, unsigned patience_ms)
{
    int rc = send_syslog(socket_fd, line, patience_ms);
    /* The daemon may have been restarted. */
    return rc < 0 && rc != -ETIMEDOUT ? send_syslog(socket_fd, line, patience_ms) : rc;
}
