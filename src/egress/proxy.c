/* The proxy process. It reads what it needs from the host, gives up everything else, and only then
 * takes a connection. */
#include "egress/proxy.h"

#include "base/fd.h"
#include "egress/helper.h"
#include "egress/relay.h"
#include "io/loop.h"
#include "sandbox/helper_walls.h"
#include "sandbox/syscalls.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* A session's proxy leaves when it is not in use. The engine starts another at need, which reads
 * the host's resolver settings afresh. */
enum { IDLE_MS = 30000 };
/* Further connections wait their turn. This bounds the proxy's memory. */
enum { OPEN_MAX = 128 };

struct proxy {
    const struct inspector_kind *inspector_kind;
    struct settings settings;
    struct event_base *events;
    struct relays *relays;
    struct event *inlets[2];
    struct event *idle;
};

static void recount(void *context, unsigned open)
{
    struct proxy *proxy = context;
    for (size_t i = 0; i < COUNT_OF(proxy->inlets) && proxy->inlets[i]; i++)
        if ((open < OPEN_MAX ? event_add(proxy->inlets[i], NULL) : event_del(proxy->inlets[i])) < 0)
            _exit(1);
    if (open)
        event_del(proxy->idle);
    else
        loop_set_timer(proxy->idle, IDLE_MS);
}

static void on_idle(int fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    _exit(0);
}

static void renew(struct proxy *proxy, int fd)
{
    if (!settings_renew(fd, &proxy->settings))
        _exit(1);
    close(fd);
}

static void on_queue(int queue, short what, void *context)
{
    (void)what;
    struct relays *relays = ((struct proxy *)context)->relays;
    char note[1 + TARGET_TEXT_SIZE];
    int fds[2];
    ssize_t len = fd_receive(queue, note, sizeof note, fds, COUNT_OF(fds));
    if (len == 0)
        _exit(0); /* the engine is gone */
    if (fds[0] >= 0 && note[0] == PROXY_RENEWAL)
        renew(context, fds[0]);
    else if (fds[0] >= 0 && fds[1] >= 0)
        relays_add_direct(relays, fds[0], (struct bytes){note + 1, (size_t)len - 1}, fds[1]);
    else if (fds[0] >= 0)
        relays_add(relays, fds[0]);
    else if (len != -EAGAIN)
        _exit(1); /* a connection is lost, which the engine must tell */
}

static void on_listener(int listener, short what, void *context)
{
    (void)what;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        relays_add(((struct proxy *)context)->relays, fd);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        _exit(1);
}

static int start_relays(struct proxy *proxy, int tally_fd, int own_ports_fd, struct err *err)
{
    struct tally *tally = tally_map(tally_fd);
    if (!tally)
        return err_sys(err, "map the tally");
    struct dialer *dialer;
    int rc = dialer_new(proxy->events, &proxy->settings, &dialer, err);
    if (rc < 0)
        return rc;
    struct relays_options options = {proxy->events, &proxy->settings, dialer,
                                     tally,         recount,          proxy};
    options.inspector_kind = proxy->inspector_kind;
    if (own_ports_fd >= 0)
        options.own_ports = own_ports_new(proxy->events, own_ports_fd);
    return relays_new(&options, &proxy->relays, err);
}

static int prepare(struct proxy *proxy, const int fds[PROXY_FD_COUNT], struct err *err)
{
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return err_sys(err, "hide its memory");
    int rc = fd_close_others(fds, PROXY_FD_COUNT);
    if (rc < 0)
        return err_set(err, rc, "close the engine's descriptors: %s", strerror(-rc));
    proxy->events = event_base_new();
    if (!proxy->events)
        return err_sys(err, "make an event loop");
    rc = settings_read(fds[PROXY_FD_SETTINGS], &proxy->settings, err);
    if (rc == 0)
        rc = start_relays(proxy, fds[PROXY_FD_TALLY], fds[PROXY_FD_OWN_PORTS], err);
    close(fds[PROXY_FD_SETTINGS]);
    close(fds[PROXY_FD_TALLY]);

    const short what = EV_READ | EV_PERSIST;
    proxy->inlets[0] = loop_event(proxy->events, fds[PROXY_FD_QUEUE], what, on_queue, proxy);
    if (fds[PROXY_FD_LISTENER] >= 0)
        proxy->inlets[1] =
            loop_event(proxy->events, fds[PROXY_FD_LISTENER], what, on_listener, proxy);
    proxy->idle = loop_timer(proxy->events, on_idle, NULL);
    tzset(); /* for the dates of our answers, while files can still be opened */
    return rc;
}

int proxy_confine(struct err *err)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return err_sys(err, "arrange to die with the engine");
    return helper_walls_raise(SYSCALLS_PROXY, err);
}

/* Standard error may be the user's terminal; standard output is /dev/null. */
static int give_up_standard_error(struct err *err)
{
    return dup3(STDOUT_FILENO, STDERR_FILENO, 0) < 0 ? err_sys(err, "give up standard error") : 0;
}

int proxy_main(int argc, char **argv, const struct inspector_kind *inspector_kind)
{
    int fds[PROXY_FD_COUNT];
    if (!helper_read_fds(argc, argv, fds, PROXY_FD_COUNT)) {
        err_log("%s is for fumehood's own use", PROXY_PROCESS_NAME);
        return 1;
    }
    prctl(PR_SET_NAME, PROXY_PROCESS_NAME);
    signal(SIGPIPE, SIG_IGN);

    struct proxy proxy = {inspector_kind};
    struct err err;
    if (prepare(&proxy, fds, &err) != 0 || proxy_confine(&err) != 0 ||
        give_up_standard_error(&err) != 0) {
        err_log("the proxy: %s", err.text);
        _exit(1);
    }
    recount(&proxy, 0);
    event_base_dispatch(proxy.events);
    _exit(1);
}
