#include "http/listener.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "http/resolver.h"
#include "io/loop.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 16
#define ACCEPT_RETRY_MS 10
#define COMPLAIN_EVERY_MS 10000

struct listener {
    int fd;
    union address address;
    struct listener_options options;
    struct http *http;
    struct event *readable, *retry;
    uint64_t quiet_until_ms;
    struct stat file; /* of a Unix socket */
};

int address_parse(const char *text, union address *address, struct err *err)
{
    memset(address, 0, sizeof *address);
    if (text_starts(text, "unix:"))
        return address_of_path(text + strlen("unix:"), address, err);
    struct endpoint endpoint;
    if (!address_split(text, ADDRESS_PORT_NEEDED, &endpoint))
        return err_set(err, -EINVAL, "'%s' is neither unix:PATH nor HOST:PORT", text);
    AUTO_FREE union address *found = NULL;
    int count = resolver_find(&endpoint, &found, err);
    if (count < 0)
        return count;
    memcpy(address, found, address_len(found));
    return 0;
}

static bool peer_is_owner(int fd, pid_t only_pid)
{
    struct ucred peer;
    socklen_t len = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == geteuid() &&
           (!only_pid || peer.pid == only_pid);
}

static void adopt_wrapped(struct listener *listener, int client, const union address *peer)
{
    const struct listener_wrapper *wrapper = &listener->options.wrapper;
    int fd = wrapper->wrap(wrapper->context, client);
    for (int tries = 0; fd == -EMFILE && tries < 3 && http_free_descriptor(listener->http); tries++)
        fd = wrapper->wrap(wrapper->context, client);
    if (fd >= 0)
        http_adopt_for(listener->http, fd, peer);
}

static bool accept_one(struct listener *listener)
{
    union address peer;
    socklen_t len = sizeof peer;
    AUTO_FD client = accept4(listener->fd, &peer.any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client < 0)
        return false;
    if (listener->options.wrapper.wrap)
        adopt_wrapped(listener, client, &peer);
    else if (!listener->options.owner_only || peer_is_owner(client, listener->options.only_pid))
        http_adopt(listener->http, fd_take(&client));
    return true;
}

/* The socket stays readable: look away for a moment instead of spinning. */
static void look_away(struct listener *listener)
{
    event_del(listener->readable);
    loop_set_timer(listener->retry, ACCEPT_RETRY_MS);
}

static void complain(struct listener *listener, int code)
{
    if (clock_ms() < listener->quiet_until_ms)
        return;
    listener->quiet_until_ms = clock_ms() + COMPLAIN_EVERY_MS;
    AUTO_FREE char *text = address_text(&listener->address);
    err_log("can't accept connections on %s: %s%s", text, strerror(code),
            code == EMFILE ? "; raise the limit on open files, or lower max_connections" : "");
}

static void recover(struct listener *listener, int code)
{
    complain(listener, code);
    if ((code == EMFILE || code == ENFILE) && http_free_descriptor(listener->http) &&
        accept_one(listener))
        return;
    look_away(listener);
}

static void on_retry(int fd, short what, void *context)
{
    (void)fd, (void)what;
    event_add(((struct listener *)context)->readable, NULL);
}

static void on_readable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct listener_wrapper *wrapper = &((struct listener *)context)->options.wrapper;
    if (wrapper->wrap && !wrapper->has_room(wrapper->context)) {
        look_away(context);
        return;
    }
    int accepted = 0;
    while (accepted < ACCEPTS_PER_TURN && accept_one(context))
        accepted++;
    /* accept() fails for want of a descriptor even if nobody waits, so only the first try tells. */
    if (!accepted && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
        recover(context, errno);
}

static int remove_stale_socket(const union address *address, struct err *err)
{
    struct stat file;
    if (lstat(address->un.sun_path, &file) < 0)
        return 0;
    if (!S_ISSOCK(file.st_mode))
        return err_set(err, -EEXIST, "something that is not a socket is there");
    AUTO_FD probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(probe, &address->any, address_len(address)) == 0 || errno == EAGAIN)
        return err_set(err, -EADDRINUSE, "another server is listening there");
    if (errno != ECONNREFUSED || unlink(address->un.sun_path) < 0)
        return err_sys(err, "replacing the socket that is there");
    return 0;
}

static int bind_unix(struct listener *listener, struct err *err)
{
    const union address *address = &listener->address;
    int rc = remove_stale_socket(address, err);
    if (rc < 0)
        return rc;
    /* The file is born with its mode: there is no moment at which others could connect. */
    mode_t mask = umask(~listener->options.mode & 0777);
    rc = bind(listener->fd, &address->any, address_len(address));
    umask(mask);
    if (rc < 0 || lstat(address->un.sun_path, &listener->file) < 0)
        return err_sys(err, "bind");
    return 0;
}

static int bind_tcp(struct listener *listener, struct err *err)
{
    const int on = 1;
    socklen_t len = address_len(&listener->address);
    setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(listener->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    /* Finds clients that vanished without hanging up. Connections inherit these options. */
    setsockopt(listener->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    if (bind(listener->fd, &listener->address.any, len) < 0 ||
        getsockname(listener->fd, &listener->address.any, &len) < 0)
        return err_sys(err, "bind");
    return 0;
}

static int start_listening(struct listener *listener, struct err *err)
{
    int family = listener->address.any.sa_family;
    listener->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->fd < 0)
        return err_sys(err, "socket");
    int rc = family == AF_UNIX ? bind_unix(listener, err) : bind_tcp(listener, err);
    if (rc == 0 && listen(listener->fd, SOMAXCONN) < 0)
        return err_sys(err, "listen");
    return rc;
}

int listener_open(struct event_base *events, const union address *address,
                  const struct listener_options *options, struct http *http, struct listener **out,
                  struct err *err)
{
    struct listener *listener = mem_alloc(sizeof *listener);
    *listener = (struct listener){.address = *address, .options = *options, .http = http};
    if (address->any.sa_family == AF_UNIX)
        listener->options.wrapper = (struct listener_wrapper){0};
    int rc = start_listening(listener, err);
    if (rc < 0) {
        AUTO_FREE char *text = address_text(address);
        listener_close(listener);
        return err_wrap(err, rc, "can't listen on %s", text);
    }
    listener->readable =
        loop_event(events, listener->fd, EV_READ | EV_PERSIST, on_readable, listener);
    listener->retry = loop_timer(events, on_retry, listener);
    event_add(listener->readable, NULL);
    *out = listener;
    return 0;
}

void listener_close(struct listener *listener)
{
    struct stat now;
    if (listener->file.st_ino && lstat(listener->address.un.sun_path, &now) == 0 &&
        now.st_ino == listener->file.st_ino && now.st_dev == listener->file.st_dev)
        unlink(listener->address.un.sun_path);
    loop_drop(&listener->readable);
    loop_drop(&listener->retry);
    fd_close(&listener->fd);
    free(listener);
}

const union address *listener_address(const struct listener *listener)
{
    return &listener->address;
}
