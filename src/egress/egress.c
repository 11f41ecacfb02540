/* The engine's side. No proxy is started until a connection waits for one. */
#include "egress/egress.h"

#include "base/fd.h"
#include "egress/helper.h"
#include "egress/own_ports.h"
#include "egress/proxy.h"
#include "egress/settings.h"
#include "egress/tally.h"
#include "io/loop.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DENIALS_MAX = 32, RENEW_MS = 2000 };

/* A descriptor that we own, and an event that fires once when it is readable. */
struct watched {
    int fd;
    struct event *event;
};

struct egress {
    struct event_base *events;
    struct policy *policy;
    struct strlist allow;
    struct init_link *init;
    struct own_ports_desk *desk; /* for as long as the proxy */
    struct watched listener;
    /* We keep the proxy's end too, so that connections wait in it from one proxy to the next. */
    struct watched queue;
    int queue_in;
    struct watched process; /* a pidfd */
    pid_t pid;
    int tally_fd;
    struct tally *tally;
    uint64_t dropped; /* connections that the queue had no room for */
    bool failed;
    struct secrets secrets;
    struct buf trust;
    struct event *renewal; /* while a proxy has values from files */
};

static void watched_close(struct watched *watched)
{
    loop_drop(&watched->event);
    fd_close(&watched->fd);
}

static void watched_open(struct egress *egress, struct watched *watched, int fd,
                         event_callback_fn then)
{
    watched->fd = fd;
    watched->event = loop_event(egress->events, fd, EV_READ, then, egress);
}

/* Returns whether it had left of its own accord, with nothing wrong. */
static bool end_proxy(struct egress *egress)
{
    int status = -1;
    if (egress->pid) {
        kill(egress->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(egress->pid, &status, 0));
    }
    egress->pid = 0;
    loop_drop(&egress->renewal);
    own_ports_desk_free(mem_take(&egress->desk));
    watched_close(&egress->process);
    return status == 0;
}

static void close_network(struct egress *egress)
{
    end_proxy(egress);
    watched_close(&egress->listener);
    watched_close(&egress->queue);
    fd_close(&egress->queue_in);
}

static void fail(struct egress *egress, const char *why)
{
    err_log("a run's network is closed: %s", why);
    close_network(egress);
    egress->failed = true;
}

static void watch_inlets(struct egress *egress, bool wanted)
{
    struct event *inlets[] = {egress->listener.event, egress->queue.event};
    for (size_t i = 0; i < COUNT_OF(inlets); i++) {
        if (inlets[i] && (wanted ? event_add(inlets[i], NULL) : event_del(inlets[i])) < 0) {
            fail(egress, "can't wait for its connections");
            return;
        }
    }
}

static void on_proxy_gone(int fd, short what, void *context)
{
    (void)fd, (void)what;
    if (end_proxy(context))
        watch_inlets(context, true);
    else
        fail(context, "its proxy has died");
}

static void on_connection(int fd, short what, void *context);

static int open_queue(struct egress *egress, struct err *err)
{
    int ends[2];
    if (egress->queue_in >= 0)
        return 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return err_sys(err, "make the proxy's queue");
    egress->queue_in = ends[0];
    watched_open(egress, &egress->queue, ends[1], on_connection);
    return 0;
}

static int open_tally(struct egress *egress, struct err *err)
{
    if (egress->tally)
        return 0;
    egress->tally_fd = tally_create();
    if (egress->tally_fd >= 0)
        egress->tally = tally_map(egress->tally_fd);
    return egress->tally ? 0 : err_sys(err, "make the proxy's tally");
}

void egress_renew_secrets(struct egress *egress)
{
    if (!egress || !egress->pid || !secrets_renew(&egress->secrets))
        return;
    AUTO_FD fd = settings_write_renewal(&egress->secrets);
    if (fd < 0 || fd_send(egress->queue_in, &(char){PROXY_RENEWAL}, 1, &fd, 1) < 0)
        fail(egress, "its proxy can't be told of a secret's new value");
}

static void on_renewal(int fd, short what, void *context)
{
    (void)fd, (void)what;
    egress_renew_secrets(context);
}

static int start_proxy(struct egress *egress, struct err *err)
{
    if (secrets_have_files(&egress->secrets)) {
        secrets_renew(&egress->secrets);
        egress->renewal = loop_event(egress->events, -1, EV_PERSIST, on_renewal, egress);
        loop_set_timer(egress->renewal, RENEW_MS);
    }
    AUTO_FD settings = settings_write(egress->policy, &egress->allow, &egress->secrets,
                                      buf_bytes(&egress->trust), err);
    if (settings < 0 || open_queue(egress, err) < 0 || open_tally(egress, err) < 0)
        return -EIO;
    AUTO_FD own_ports = -1;
    if (egress->init && !(egress->desk = own_ports_desk_new(egress->init, &own_ports)))
        return err_sys(err, "make the proxy's way back into the sandbox");
    const int fds[PROXY_FD_COUNT] = {
        [PROXY_FD_SETTINGS] = settings,      [PROXY_FD_TALLY] = egress->tally_fd,
        [PROXY_FD_QUEUE] = egress->queue.fd, [PROXY_FD_LISTENER] = egress->listener.fd,
        [PROXY_FD_OWN_PORTS] = own_ports,
    };
    int rc = helper_spawn(
        &(struct helper_order){PROXY_PROCESS_NAME, egress->trust.len > 0, fds, PROXY_FD_COUNT},
        &egress->pid, err);
    if (rc < 0)
        return rc;
    int pidfd = (int)syscall(SYS_pidfd_open, egress->pid, 0);
    if (pidfd < 0)
        return err_sys(err, "watch the proxy");
    watched_open(egress, &egress->process, pidfd, on_proxy_gone);
    return event_add(egress->process.event, NULL) < 0 ? err_sys(err, "watch the proxy") : 0;
}

static void on_connection(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct egress *egress = context;
    struct err err;
    watch_inlets(egress, false);
    if (!egress->failed && start_proxy(egress, &err) < 0)
        fail(egress, err.text);
}

struct egress *egress_open(struct event_base *events, struct policy *policy,
                           const struct strlist *allow, struct init_link *init)
{
    struct egress *egress = mem_alloc(sizeof *egress);
    *egress = (struct egress){
        .events = events,
        .policy = policy_hold(policy),
        .init = init,
        .listener.fd = -1,
        .queue.fd = -1,
        .queue_in = -1,
        .process.fd = -1,
        .tally_fd = -1,
    };
    strlist_add_all(&egress->allow, allow);
    return egress;
}

void egress_inspect(struct egress *egress, struct bytes trust, const struct strlist *inherited,
                    const struct secrets *more)
{
    struct err err;
    egress->trust = buf_with_max(trust.len);
    buf_add(&egress->trust, trust.data, trust.len);
    if (secrets_gather(egress->policy, inherited, &egress->secrets, &err) < 0 ||
        secrets_add_all(&egress->secrets, more, &err) < 0)
        fail(egress, err.text);
}

/* `note` is what the proxy reads from its queue: "c", or "d" and a destination. */
static void serve(struct egress *egress, int fd, bool listening, const char *note, int verdict_fd)
{
    AUTO_FD taken = fd;
    struct err err;
    if (egress->failed)
        return;
    if (listening) {
        close_network(egress); /* an earlier listener was that of a sandbox that is gone */
        watched_open(egress, &egress->listener, fd_take(&taken), on_connection);
        if (fd_set_nonblocking(fd) < 0)
            fail(egress, "its listener is unusable");
    } else if (open_queue(egress, &err) < 0) {
        fail(egress, err.text);
    } else if (fd < 0 ||
               fd_send(egress->queue_in, note, strlen(note), (int[]){fd, verdict_fd}, 2) < 0) {
        egress->dropped++;
    }
    if (!egress->pid)
        watch_inlets(egress, true);
}

void egress_serve(struct egress *egress, int fd, bool listening)
{
    serve(egress, fd, listening, "c", -1);
}

void egress_serve_direct(struct egress *egress, int fd, const char *destination, int verdict_fd)
{
    AUTO_FD taken = verdict_fd;
    AUTO_FREE char *note = mem_printf("d%s", destination);
    serve(egress, fd, false, note, taken);
}

static json_t *as_count(uint64_t count)
{
    return json_integer((json_int_t)(count & INT64_MAX));
}

static json_t *describe(const struct tally_entry *entry)
{
    bool known = entry->target.host[0];
    return json_pack(
        "{s:s?, s:o, s:b, s:s?, s:s?, s:o, s:o, s:o}", "host", known ? entry->target.host : NULL,
        "port", known ? json_integer(entry->target.port) : json_null(), "allowed",
        !verdict_refuses(entry->verdict), "reason", verdict_texts[entry->verdict].reason, "address",
        entry->address[0] ? entry->address : NULL, "connections", as_count(entry->connections),
        "bytes_sent", as_count(entry->sent), "bytes_received", as_count(entry->received));
}

static json_t *name_secrets(const struct secrets *all, uint64_t chosen)
{
    json_t *names = json_array();
    for (size_t i = 0; i < all->count; i++)
        if (chosen >> i & 1)
            json_array_append_new(names, codec_json_string(all->items[i].name));
    return names;
}

static void tell(const struct egress *egress, const struct tally_entry *entry, json_t *destinations,
                 json_t *denials)
{
    json_t *destination = describe(entry);
    if (entry->secrets)
        json_object_set_new(destination, "secrets", name_secrets(&egress->secrets, entry->secrets));
    json_array_append_new(destinations, destination);
    if (!verdict_refuses(entry->verdict) || json_array_size(denials) >= DENIALS_MAX)
        return;
    char text[TARGET_TEXT_SIZE];
    const char *target = entry->target.host[0] ? target_text(text, &entry->target) : "the proxy";
    struct rules rules = rules_of(egress->policy);
    AUTO_FREE char *hint = verdict_explain(entry->verdict, &entry->target, &rules, entry->detail);
    json_array_append_new(
        denials, json_pack("{s:s, s:s, s:s}", "kind", "network", "target", target, "hint", hint));
}

/* A run can end of its proxy's death before the loop has heard of that. */
static void notice_proxy_gone(struct egress *egress)
{
    if (egress->pid && poll(&(struct pollfd){egress->process.fd, POLLIN}, 1, 0) == 1)
        on_proxy_gone(-1, 0, egress);
}

json_t *egress_collect(struct egress *egress, json_t *denials)
{
    notice_proxy_gone(egress);
    json_t *destinations = json_array();
    struct tally_entry entry;
    for (size_t cursor = 0; egress->tally && tally_take(egress->tally, &cursor, &entry);)
        tell(egress, &entry, destinations, denials);
    const struct tally_entry unnamed[] = {
        {.verdict = VERDICT_DESTINATIONS,
         .connections = egress->tally ? tally_end_round(egress->tally) : 0},
        {.verdict = VERDICT_OVERLOADED, .connections = egress->dropped},
    };
    egress->dropped = 0;
    for (size_t i = 0; i < COUNT_OF(unnamed); i++)
        if (unnamed[i].connections)
            tell(egress, &unnamed[i], destinations, denials);
    if (egress->failed)
        tell(egress, &(struct tally_entry){.verdict = VERDICT_PROXY_FAILED}, destinations, denials);
    return destinations;
}

void egress_shut(struct egress *egress)
{
    if (!egress)
        return;
    notice_proxy_gone(egress);
    close_network(egress);
}

void egress_close(struct egress *egress)
{
    if (!egress)
        return;
    close_network(egress);
    tally_unmap(egress->tally);
    fd_close(&egress->tally_fd);
    secrets_free(&egress->secrets);
    buf_free(&egress->trust);
    policy_release(egress->policy);
    strlist_free(&egress->allow);
    free(egress);
}
