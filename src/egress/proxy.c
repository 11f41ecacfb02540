/* The proxy process. It reads what it needs from the host, gives up everything else, and only then
 * takes a connection. */
#include "egress/proxy.h"

#include "base/clock.h"
#include "base/fd.h"
#include "egress/egress.h"
#include "egress/relay.h"
#include "egress/settings.h"
#include "sandbox/landlock.h"
#include "sandbox/syscalls.h"

#include <event2/dns.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A session's proxy leaves when it is not in use. The engine starts another at need, which reads
 * the host's resolver settings afresh. */
enum { IDLE_MS = 30000 };

static void recount(struct proxy *proxy)
{
    for (size_t i = 0; i < COUNT_OF(proxy->inlets); i++) {
        if (proxy->inlets[i] && proxy->open < PROXY_OPEN_MAX)
            event_add(proxy->inlets[i], NULL);
        else if (proxy->inlets[i])
            event_del(proxy->inlets[i]);
    }
    struct timeval timeout = clock_interval(IDLE_MS);
    if (proxy->open)
        event_del(proxy->idle);
    else
        event_add(proxy->idle, &timeout);
}

static void on_idle(int fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    _exit(0);
}

static void on_queue(int queue, short what, void *context)
{
    (void)what;
    char note;
    int fd;
    if (fd_receive(queue, &note, sizeof note, &fd, 1) == 0)
        _exit(0); /* the engine is gone */
    if (fd >= 0)
        relay_start(context, fd);
}

static void on_listener(int listener, short what, void *context)
{
    (void)what;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        relay_start(context, fd);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        _exit(1);
}

/* A service that listens on every address is as exposed through the host's public one. */
static int list_own_addresses(struct strlist *own, struct err *err)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return err_sys(err, "list the host's own addresses, which takes a netlink socket");
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        struct ip address;
        char text[IP_TEXT_SIZE];
        if (each->ifa_addr && ip_from_socket(each->ifa_addr, &address))
            strlist_add(own, ip_text(text, &address));
    }
    freeifaddrs(all);
    return 0;
}

static void ignore_message(int severity, const char *message)
{
    (void)severity, (void)message;
}

/* libevent's resolver, since the C library's opens files and loads modules at every lookup. */
static int start_resolver(struct proxy *proxy, struct err *err)
{
    evdns_set_log_fn(ignore_message);
    proxy->resolver = evdns_base_new(proxy->events, 0);
    if (!proxy->resolver)
        return err_set(err, -ENOMEM, "start the resolver");
    /* Some home routers answer in another letter case than they were asked in. */
    evdns_base_set_option(proxy->resolver, "randomize-case:", "0");
    /* With no such file it reads /etc/hosts all the same, and asks 127.0.0.1. */
    evdns_base_resolv_conf_parse(proxy->resolver, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    return 0;
}

static int prepare(struct proxy *proxy, const int fds[PROXY_FD_COUNT], struct err *err)
{
    int rc = settings_read(fds[PROXY_FD_SETTINGS], proxy, err);
    if (rc < 0)
        return rc;
    proxy->tally = tally_map(fds[PROXY_FD_TALLY]);
    proxy->events = event_base_new();
    if (!proxy->tally || !proxy->events || pipe2(proxy->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return err_sys(err, "set up");
    close(fds[PROXY_FD_SETTINGS]);
    close(fds[PROXY_FD_TALLY]);
    fcntl(proxy->pipe[0], F_SETPIPE_SZ, (int)PROXY_PIPE_SIZE); /* a smaller one is only slower */
    rc = list_own_addresses(&proxy->own, err);
    if (rc < 0)
        return rc;

    const short what = EV_READ | EV_PERSIST;
    proxy->inlets[0] = event_new(proxy->events, fds[PROXY_FD_QUEUE], what, on_queue, proxy);
    if (fds[PROXY_FD_LISTENER] >= 0)
        proxy->inlets[1] =
            event_new(proxy->events, fds[PROXY_FD_LISTENER], what, on_listener, proxy);
    proxy->idle = evtimer_new(proxy->events, on_idle, NULL);
    proxy->recount = recount;
    return start_resolver(proxy, err);
}

static int close_files(struct err *err)
{
    /* Without Landlock the filter, which has no call that takes a path, stands alone. */
    if (landlock_abi() == 0)
        return 0;
    CLEANUP(landlock_free) struct landlock nothing = {.fd = -1};
    int rc = landlock_new(&nothing, LANDLOCK_CLOSE_SCOPES, err);
    return rc < 0 ? rc : landlock_enter(nothing.fd, err);
}

int proxy_confine(struct err *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return err_sys(err, "give up privileges");
    int rc = close_files(err);
    int no_listener;
    return rc < 0 ? rc : syscalls_load(SYSCALLS_PROXY, &no_listener, err);
}

int egress_main(int argc, char **argv)
{
    if (argc != 1 + PROXY_FD_COUNT) {
        err_log("%s is for fumehood's own use", EGRESS_PROCESS_NAME);
        return 1;
    }
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, EGRESS_PROCESS_NAME);
    signal(SIGPIPE, SIG_IGN);
    int fds[PROXY_FD_COUNT];
    for (size_t i = 0; i < PROXY_FD_COUNT; i++)
        fds[i] = (int)strtol(argv[1 + i], NULL, 10);
    fd_close_others(fds, PROXY_FD_COUNT);

    struct proxy proxy = {0};
    struct err err;
    if (prepare(&proxy, fds, &err) < 0 || proxy_confine(&err) < 0) {
        err_log("the proxy: %s", err.text);
        _exit(1);
    }
    /* Standard error may be the user's terminal; standard output is /dev/null. */
    dup3(STDOUT_FILENO, STDERR_FILENO, 0);
    recount(&proxy);
    event_base_dispatch(proxy.events);
    _exit(1);
}
