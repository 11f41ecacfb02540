#include "server/tls_front.h"

#include "base/clock.h"
#include "base/fd.h"
#include "egress/ip.h"
#include "egress/pem_file.h"
#include "egress/roots.h"
#include "egress/tls_bridge.h"
#include "io/loop.h"

#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/queue.h>

#define PEM_MAX (256 * KIB)

enum { START_MS = 60000, LEAVE_MS = 5000, RESTART_MS = 200, COMPLAIN_EVERY_MS = 10000 };

/* The files as they were read, in memory files, so that a helper that dies can be replaced. */
struct files {
    int fds[TLS_FD_COUNT];
    struct buf chain;
    unsigned char hash[crypto_hash_sha256_BYTES];
};

struct helper {
    LIST_ENTRY(helper) link;
    struct tls_front *front;
    struct tls_bridge bridge;
    struct event *speaks;
    struct files files;
};

struct tls_front {
    struct event_base *events;
    LIST_HEAD(, helper) helpers;
    struct helper *current; /* it has no process while `restart` is pending */
    struct helper *trying;  /* or NULL */
    struct event *restart;
    uint64_t quiet_until_ms;
};

static void wipe(struct buf *text)
{
    if (text->data)
        sodium_memzero(text->data, text->capacity);
    buf_free(text);
}

/* Another replica's certificate comes from an authority that we know, or is ours, or was until now.
 */
static int read_roots(const struct config *config, struct buf *roots, struct err *err)
{
    if (config->replicas.ca_file)
        return pem_file_read_roots("replicas.ca_file", config->replicas.ca_file, roots, err);
    if (config->replicas.key_file)
        roots_read_system(roots);
    return 0;
}

static int read_files(const struct config *config, const char *earlier_chain, struct files *files,
                      struct err *err)
{
    CLEANUP(wipe) struct buf key = buf_with_max(PEM_MAX);
    AUTO_BUF roots = buf_with_max(ROOTS_MAX + 3 * PEM_MAX);
    int rc = pem_file_read("server.tls_cert", config->tls.cert, &files->chain, err);
    if (rc < 0 || (rc = pem_file_read("server.tls_key", config->tls.key, &key, err)) < 0 ||
        (rc = read_roots(config, &roots, err)) < 0)
        return rc;
    const struct buf *texts[TLS_FD_COUNT] = {NULL, &files->chain, &key, &roots};
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    for (size_t i = TLS_FD_CHAIN; i < TLS_FD_COUNT; i++)
        crypto_hash_sha256_update(&hash, (const uint8_t *)buf_text(texts[i]), texts[i]->len + 1);
    crypto_hash_sha256_final(&hash, files->hash);
    buf_printf(&roots, "\n%s\n%s", buf_text(&files->chain), earlier_chain);
    for (size_t i = TLS_FD_CHAIN; i < TLS_FD_COUNT; i++)
        if ((rc = files->fds[i] = fd_from_bytes(TLS_BRIDGE_NAME, buf_bytes(texts[i]))) < 0)
            return err_set(err, rc, "hold the files for TLS: %s", strerror(-rc));
    return 0;
}

static void stop(struct helper *helper, int patience_ms)
{
    loop_drop(&helper->speaks);
    tls_bridge_stop(&helper->bridge, patience_ms);
}

static void helper_free(struct helper *helper, int patience_ms)
{
    if (helper->front->trying == helper)
        helper->front->trying = NULL;
    stop(helper, patience_ms);
    fd_close_each(helper->files.fds, TLS_FD_COUNT);
    buf_free(&helper->files.chain);
    LIST_REMOVE(helper, link);
    free(helper);
}

static struct helper *helper_new(struct tls_front *front)
{
    struct helper *helper = mem_alloc(sizeof *helper);
    *helper = (struct helper){.front = front, .bridge.queue = -1, .files.fds = {-1, -1, -1, -1}};
    helper->files.chain = buf_with_max(PEM_MAX);
    LIST_INSERT_HEAD(&front->helpers, helper, link);
    return helper;
}

/* The old one serves its connections to their end. */
static void put_in_force(struct tls_front *front, struct helper *helper)
{
    struct helper *old = front->current;
    front->current = helper;
    front->trying = NULL;
    event_del(front->restart);
    fd_close_each(old->files.fds, TLS_FD_COUNT);
    if (old->bridge.queue < 0)
        helper_free(old, 0);
    else
        shutdown(old->bridge.queue, SHUT_WR);
    err_log("a new TLS certificate is in force");
}

static void complain(struct tls_front *front, const char *about, const struct err *err)
{
    if (clock_ms() < front->quiet_until_ms)
        return;
    front->quiet_until_ms = clock_ms() + COMPLAIN_EVERY_MS;
    err_log("%s: %s", about, err->text);
}

static void on_word(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct helper *helper = context;
    struct tls_front *front = helper->front;
    struct err err;
    int rc = tls_bridge_hear(&helper->bridge, 0, &err);
    if (helper == front->trying && rc == 0) {
        put_in_force(front, helper);
    } else if (helper == front->trying) {
        err_log("keeping the old TLS certificate: %s", err.text);
        helper_free(helper, 0);
    } else if (rc == -EPROTO) {
        complain(front, "TLS failed, for this server or with another replica", &err);
    } else if (rc == -EPIPE && helper != front->current) {
        helper_free(helper, 0);
    } else if (rc == -EPIPE) {
        complain(front, "connections were lost", &err);
        stop(helper, 0);
        loop_set_timer(front->restart, RESTART_MS);
    }
}

static int start(struct helper *helper, struct err *err)
{
    const int *fds = helper->files.fds;
    int rc = tls_bridge_start(&helper->bridge, fds[TLS_FD_CHAIN], fds[TLS_FD_KEY],
                              fds[TLS_FD_ROOTS], err);
    if (rc < 0)
        return rc;
    helper->speaks = loop_event(helper->front->events, helper->bridge.queue, EV_READ | EV_PERSIST,
                                on_word, helper);
    return event_add(helper->speaks, NULL) < 0 ? err_sys(err, "listen to the process for TLS") : 0;
}

static void on_restart(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct tls_front *front = context;
    struct err err;
    if (start(front->current, &err) == 0)
        return;
    complain(front, "no connection can be taken", &err);
    stop(front->current, 0);
    loop_set_timer(front->restart, RESTART_MS);
}

int tls_front_new(struct event_base *events, const struct config *config, struct tls_front **out,
                  struct err *err)
{
    if (!config->tls.cert)
        return 0;
    struct tls_front *front = *out = mem_alloc(sizeof *front);
    *front = (struct tls_front){events, .restart = loop_timer(events, on_restart, front)};
    struct helper *helper = front->current = helper_new(front);
    int rc = read_files(config, "", &helper->files, err);
    if (rc == 0 && (rc = start(helper, err)) == 0)
        rc = tls_bridge_hear(&helper->bridge, START_MS, err);
    if (rc < 0)
        tls_front_free(mem_take(out));
    return rc;
}

void tls_front_reload(struct tls_front *front, const struct config *config)
{
    if (front->trying)
        helper_free(front->trying, 0);
    struct helper *helper = front->trying = helper_new(front);
    struct err err;
    int rc = read_files(config, buf_text(&front->current->files.chain), &helper->files, &err);
    bool same = rc == 0 && memcmp(helper->files.hash, front->current->files.hash,
                                  sizeof helper->files.hash) == 0;
    if (rc == 0 && !same)
        rc = start(helper, &err);
    if (rc < 0)
        err_log("keeping the old TLS certificate: %s", err.text);
    if (rc < 0 || same)
        helper_free(helper, 0);
}

void tls_front_free(struct tls_front *front)
{
    if (!front)
        return;
    uint64_t end_ms = clock_ms() + LEAVE_MS;
    for (struct helper *helper = LIST_FIRST(&front->helpers), *next; helper; helper = next) {
        uint64_t now = clock_ms();
        next = LIST_NEXT(helper, link);
        helper_free(helper, end_ms > now ? (int)(end_ms - now) : 0);
    }
    event_free(front->restart);
    free(front);
}

static int wrap(const struct tls_front *front, enum tls_part part, const char *host, int tcp_fd)
{
    AUTO_FD plain = tls_bridge_wrap(&front->current->bridge, part, host, tcp_fd);
    int rc = plain < 0 ? plain : fd_set_nonblocking(plain);
    return rc < 0 ? rc : fd_take(&plain);
}

static bool has_room(void *context)
{
    const struct tls_front *front = context;
    struct pollfd queue = {front->current->bridge.queue, POLLOUT};
    return poll(&queue, 1, 0) == 1 && queue.revents == POLLOUT;
}

static int wrap_accepted(void *context, int fd)
{
    return wrap(context, TLS_AS_SERVER, "", fd);
}

struct listener_wrapper tls_front_wrapper(struct tls_front *front)
{
    return front ? (struct listener_wrapper){has_room, wrap_accepted, front}
                 : (struct listener_wrapper){0};
}

int tls_front_to_replica(struct tls_front *front, int tcp_fd, const union address *address)
{
    struct ip ip;
    char host[IP_TEXT_SIZE];
    if (!ip_from_socket(&address->any, &ip))
        return -EAFNOSUPPORT;
    return wrap(front, TLS_AS_REPLICA, ip_text(host, &ip), tcp_fd);
}
