/* It reads its files, gives up everything else, and only then looks at a certificate or a peer. It
 * can make no socket, so it has only those that it is handed. */
#include "tls/bridge.h"

#include "base/fd.h"
#include "egress/helper.h"
#include "egress/roots.h"
#include "egress/target.h"
#include "egress/tls_bridge.h"
#include "io/loop.h"
#include "sandbox/helper_walls.h"
#include "sandbox/syscalls.h"
#include "tls/identity.h"
#include "tls/span.h"
#include "tls/verify.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct bridge {
    int queue;
    struct event *orders; /* NULL once the queue is closed */
    struct spans spans;
    struct bytes pem[TLS_FD_COUNT];
    SSL_CTX *as_server, *as_client;
};

static void say(const struct bridge *bridge, const char *word)
{
    fd_write_all(bridge->queue, word, strlen(word));
}

static void on_shaken(void *context, const char *fault, bool awaited)
{
    if (fault || awaited)
        say(context, fault ? fault : TLS_BRIDGE_OK);
}

static void leave_if_done(void *context)
{
    const struct bridge *bridge = context;
    if (!bridge->orders && !bridge->spans.open)
        _exit(0);
}

static SSL *connection_for(const struct bridge *bridge, char part, const char *host)
{
    SSL *ssl = part == TLS_AS_SERVER ? SSL_new(bridge->as_server)
                                     : verify_connection_new(bridge->as_client, host);
    if (ssl && part == TLS_AS_SERVER)
        SSL_set_accept_state(ssl);
    if (ssl && part == TLS_AS_REPLICA)
        identity_accept_fellow(ssl, bridge->as_server);
    return ssl;
}

/* Returns whether there may be another. */
static bool take_order(struct bridge *bridge)
{
    char order[1 + TARGET_TEXT_SIZE] = "";
    int fds[2];
    ssize_t len = fd_receive(bridge->queue, order, sizeof order - 1, fds, COUNT_OF(fds));
    SSL *ssl = fds[0] >= 0 && fds[1] >= 0 ? connection_for(bridge, order[0], order + 1) : NULL;
    if (ssl)
        span_start(&bridge->spans, ssl, fds[0], fds[1], order[0] == TLS_AS_CLIENT);
    else
        fd_close_each(fds, COUNT_OF(fds));
    if (!ssl && order[0] == TLS_AS_CLIENT)
        say(bridge, "its name can't be used in TLS");
    if (len == 0)
        loop_drop(&bridge->orders);
    return len > 0;
}

static void on_orders(int fd, short what, void *context)
{
    (void)fd, (void)what;
    for (int taken = 0; taken < 64 && take_order(context);)
        taken++;
    leave_if_done(context);
}

/* Mapped, since the helpers before and after us share the file, and its offset. */
static int map_file(int fd, struct bytes *out)
{
    struct stat info;
    if (fd < 0)
        return 0;
    if (fstat(fd, &info) < 0)
        return -errno;
    size_t len = (size_t)info.st_size;
    const char *data = len ? mmap(NULL, len, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    *out = (struct bytes){data, len};
    return data == MAP_FAILED ? -errno : 0;
}

static int prepare(struct bridge *bridge, const int fds[TLS_FD_COUNT], struct err *err)
{
    for (size_t i = TLS_FD_CHAIN; i < TLS_FD_COUNT; i++)
        if (map_file(fds[i], &bridge->pem[i]) < 0)
            return err_sys(err, "read the files for TLS");
    /* Each connection takes two descriptors here, and one in our parent. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Standard error may be the user's terminal; standard output is /dev/null. */
    if (fd_close_others(&bridge->queue, 1) < 0 || dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
        return err_sys(err, "close the descriptors that TLS has no use for");
    bridge->spans = (struct spans){event_base_new(), on_shaken, leave_if_done, bridge};
    if (!bridge->spans.events)
        return err_sys(err, "make an event loop for TLS");
    bridge->orders =
        loop_event(bridge->spans.events, bridge->queue, EV_READ | EV_PERSIST, on_orders, bridge);
    tzset(); /* while files can still be opened */
    return event_add(bridge->orders, NULL) < 0 ? err_sys(err, "wait for connections") : 0;
}

static int make_contexts(struct bridge *bridge, struct err *err)
{
    const struct bytes *pem = bridge->pem;
    if (pem[TLS_FD_CHAIN].data &&
        !(bridge->as_server = identity_context_new(pem[TLS_FD_CHAIN], pem[TLS_FD_KEY], err)))
        return -EINVAL;
    if (pem[TLS_FD_ROOTS].data && !(bridge->as_client = verify_context_new(pem[TLS_FD_ROOTS])))
        return err_set(err, -EIO, "can't set up TLS");
    return 0;
}

int bridge_main(int argc, char **argv)
{
    int fds[TLS_FD_COUNT];
    if (!helper_read_fds(argc, argv, fds, TLS_FD_COUNT)) {
        err_log("%s is for fumehood's own use", TLS_BRIDGE_NAME);
        return 1;
    }
    struct bridge bridge = {fds[TLS_FD_QUEUE]};
    struct err err;
    bool ready = prepare(&bridge, fds, &err) == 0 &&
                 helper_walls_raise(SYSCALLS_BRIDGE, &err) == 0 &&
                 make_contexts(&bridge, &err) == 0;
    say(&bridge, ready ? TLS_BRIDGE_OK : err.text);
    if (ready)
        event_base_dispatch(bridge.spans.events);
    _exit(1);
}
