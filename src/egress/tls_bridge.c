#include "egress/tls_bridge.h"

#include "base/fd.h"
#include "egress/helper.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int tls_bridge_start(struct tls_bridge *bridge, int chain_fd, int key_fd, int roots_fd,
                     struct err *err)
{
    *bridge = (struct tls_bridge){.queue = -1};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return err_sys(err, "make a queue for TLS");
    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    fd_refuse_rights(ours);
    const int fds[TLS_FD_COUNT] = {theirs, chain_fd, key_fd, roots_fd};
    int rc = helper_spawn(&(struct helper_order){TLS_BRIDGE_NAME, true, fds, TLS_FD_COUNT},
                          &bridge->pid, err);
    if (rc == 0)
        bridge->queue = fd_take(&ours);
    return rc;
}

int tls_bridge_hear(const struct tls_bridge *bridge, int timeout_ms, struct err *err)
{
    char word[ERR_TEXT_SIZE] = "";
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){bridge->queue, POLLIN}, 1, timeout_ms)) < 1)
        return err_set(err, -ETIMEDOUT, "TLS took too long");
    if (read(bridge->queue, word, sizeof word - 1) <= 0)
        return err_set(err, -EPIPE, "the process for TLS has ended");
    return strcmp(word, TLS_BRIDGE_OK) == 0 ? 0 : err_set(err, -EPROTO, "%s", word);
}

int tls_bridge_wrap(const struct tls_bridge *bridge, enum tls_part part, const char *host,
                    int tcp_fd)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_FD ours = ends[0];
    AUTO_FD theirs = ends[1];
    fd_refuse_rights(ours);
    AUTO_FREE char *order = mem_printf("%c%s", part, host);
    int rc = fd_send(bridge->queue, order, strlen(order), (int[]){tcp_fd, theirs}, 2);
    return rc < 0 ? rc : fd_take(&ours);
}

void tls_bridge_stop(struct tls_bridge *bridge, int patience_ms)
{
    if (bridge->queue < 0)
        return;
    shutdown(bridge->queue, SHUT_WR);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){bridge->queue, POLLRDHUP}, 1, patience_ms));
    kill(bridge->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(bridge->pid, NULL, 0));
    fd_close(&bridge->queue);
}
