/* `fumehood mcp`: the protocol on standard input and output, one message a line. */
#include "mcp/mcp.h"

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/jobcontrol.h"
#include "cli/options.h"
#include "cli/output.h"
#include "service/bulk.h"
#include "service/json_text.h"
#include "service/service.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* A host that closes our input wants us gone; a shell pipe still wants its answers. */
#define LAST_ANSWERS_MS 2000
#define READ_SIZE (64 * KIB)
#define WRITES_PER_TURN 256

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct settings {
    uint64_t max_output_bytes;
};

static const struct flag flags[] = {
    {"max-output", 0, FLAG_SIZE, offsetof(struct settings, max_output_bytes), "SIZE",
     "the most text that one result hands to the model (default 32KiB)"},
    {0},
};

static const struct usage usage = {
    .name = "mcp",
    .about = "Serves the Model Context Protocol on standard input and output. Its tools run code, "
             "read and write a session's files, undo and reset. The model can't loosen the policy.",
    .examples = "fumehood mcp --memory 2GiB --allow-host api.example.com\n",
    .groups = OPTIONS_POLICY | OPTIONS_AGENT_ID,
    .flags = flags,
};

struct host {
    struct event_base *events;
    struct workers *workers;
    struct mcp *mcp;
    struct mcp_message message; /* its body is the line's, once that is parsed */
    struct buf unread;
    struct buf line; /* it has overflowed while the rest of one that is too long is skipped */
    bool parsing;    /* a worker has the line, and what follows it waits */
    bool input_ended;
    unsigned unanswered;
    struct buf output;
    size_t output_sent;
    struct event *readable;
    struct event *writable;
};

/* A blocked write would hold up every run's deadline, and the descriptor is not ours to make
 * non-blocking; so we write only what poll() promises room for, and read no more while behind. */
static void flush(struct host *host)
{
    struct buf *output = &host->output;
    struct pollfd room = {STDOUT_FILENO, POLLOUT};
    for (int i = 0; i < WRITES_PER_TURN && host->output_sent < output->len && poll(&room, 1, 0) > 0;
         i++) {
        size_t left = output->len - host->output_sent;
        ssize_t written = write(STDOUT_FILENO, output->data + host->output_sent,
                                left < PIPE_BUF ? left : PIPE_BUF);
        if (written < 0 && errno != EINTR && errno != EAGAIN) {
            event_base_loopbreak(host->events);
            return;
        }
        host->output_sent += written < 0 ? 0 : (size_t)written;
    }
    if (host->output_sent < output->len) {
        event_add(host->writable, NULL);
        if (output->len > MCP_MESSAGE_MAX)
            event_del(host->readable);
        return;
    }
    buf_free(output);
    host->output_sent = 0;
    if (!host->input_ended && !host->parsing)
        event_add(host->readable, NULL);
    else if (host->input_ended && !host->unanswered)
        event_base_loopbreak(host->events);
}

static void on_writable(evutil_socket_t fd, short what, void *host)
{
    (void)fd, (void)what;
    flush(host);
}

static void on_encoded(void *context, struct buf *text)
{
    struct host *host = context;
    struct buf *output = &host->output;
    host->unanswered--;
    if (text && output->len) {
        buf_add(output, text->data, text->len);
    } else if (text) {
        *output = *text;
        *text = buf_with_max(0);
    }
    buf_add_text(output, text ? "\n" : "");
    flush(host);
}

static void on_reply(void *context, const struct mcp_reply *reply)
{
    struct host *host = context;
    if (reply->body)
        bulk_encode(host->workers, reply->body, host->output.max, on_encoded, host);
    else
        on_encoded(host, NULL);
}

static void parse_line(void *context)
{
    struct host *host = context;
    if (!host->line.overflowed)
        json_text_parse(buf_bytes(&host->line), &host->message.body, NULL);
    buf_free(&host->line);
}

static void serve_line(struct host *host)
{
    mcp_receive(host->mcp, &host->message, (struct mcp_replier){on_reply, host});
    bulk_discard(host->workers, mem_take(&host->message.body));
}

static void take_lines(struct host *host);

static void on_parsed(void *context)
{
    struct host *host = context;
    serve_line(host);
    host->parsing = false;
    take_lines(host);
    flush(host);
}

static bool is_blank(const struct buf *line)
{
    const char *text = buf_text(line);
    size_t start = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return !line->overflowed && start + strspn(text + start, " \t\r") == line->len;
}

static void receive_line(struct host *host)
{
    if (is_blank(&host->line)) {
        buf_free(&host->line);
        return;
    }
    host->unanswered++;
    if (host->line.len > BULK_BYTES) {
        host->parsing = true;
        event_del(host->readable);
        workers_add(host->workers, (struct chore){parse_line, on_parsed, host});
    } else {
        parse_line(host);
        serve_line(host);
    }
}

static void take_lines(struct host *host)
{
    struct bytes unread = buf_bytes(&host->unread);
    size_t at = 0;
    while (at < unread.len && !host->parsing) {
        const char *newline = memchr(unread.data + at, '\n', unread.len - at);
        size_t end = newline ? (size_t)(newline - unread.data) : unread.len;
        buf_add(&host->line, unread.data + at, end - at);
        at = end + (newline != NULL);
        if (newline)
            receive_line(host);
    }
    buf_consume(&host->unread, at);
}

static void end_input(struct host *host)
{
    struct timeval patience = clock_interval(LAST_ANSWERS_MS);
    receive_line(host);
    host->input_ended = true;
    event_del(host->readable);
    event_base_loopexit(host->events, &patience);
    flush(host);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct host *host = context;
    ssize_t len = read(fd, buf_reserve(&host->unread, READ_SIZE), READ_SIZE);
    if (len == 0 || (len < 0 && errno != EINTR && errno != EAGAIN))
        end_input(host);
    buf_commit(&host->unread, len > 0 ? (size_t)len : 0);
    take_lines(host);
}

static void on_signal(evutil_socket_t number, short what, void *events)
{
    (void)number, (void)what;
    event_base_loopbreak(events);
}

static void serve(struct host *host)
{
    struct event *signals[COUNT_OF(stop_signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i] = evsignal_new(host->events, stop_signals[i], on_signal, host->events);
        evsignal_add(signals[i], NULL);
    }
    host->readable = event_new(host->events, STDIN_FILENO, EV_READ | EV_PERSIST, on_readable, host);
    host->writable = event_new(host->events, STDOUT_FILENO, EV_WRITE, on_writable, host);
    event_add(host->readable, NULL);
    event_base_dispatch(host->events);
    workers_finish(host->workers);
    mcp_abandon_all(host->mcp);
    event_free(host->readable);
    event_free(host->writable);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
}

/* epoll refuses regular files and /dev/null, which our input may be. */
static struct event_base *new_loop(void)
{
    struct event_config *config = event_config_new();
    event_config_require_features(config, EV_FEATURE_FDS);
    struct event_base *events = event_base_new_with_config(config);
    event_config_free(config);
    return events;
}

static int run_host(struct host *host, struct policy *policy, struct err *err)
{
    if (strcmp(policy->audit.sink, "stdout") == 0)
        return err_set(err, -EINVAL,
                       "audit.sink can't be stdout here, since that carries the protocol");
    if (!(host->events = new_loop()))
        return err_sys(err, "cannot make an event loop");
    jobcontrol_block(true);
    struct config config;
    struct service *service;
    config_for_owner(policy, &config);
    int rc = service_new(&(struct service_options){host->events}, &config, &service, err);
    if (rc == 0) {
        host->workers = service_workers(service);
        host->mcp = mcp_new(host->workers);
        host->message.tenant = service_tenant(service, NULL);
        serve(host);
        service_stop(service);
        mcp_free(host->mcp);
        service_free(service);
    }
    event_base_free(host->events);
    buf_free(&host->unread);
    buf_free(&host->line);
    buf_free(&host->output);
    return rc;
}

int command_mcp(int argc, char **argv)
{
    struct settings settings = {MCP_DEFAULT_MAX_OUTPUT};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &settings);
    if (status != OPTIONS_PARSED)
        return status;
    if (settings.max_output_bytes < KIB)
        return options_refuse(&usage, "--max-output must be at least 1KiB");
    AUTO_POLICY policy = NULL;
    struct err err;
    if (options_policy(&options, &policy, &err) < 0)
        return output_error(&err);
    struct host host = {
        .message = {.agent_id = options.agent_id, .max_output_bytes = settings.max_output_bytes},
        .unread = buf_with_max(READ_SIZE),
        .line = buf_with_max(MCP_MESSAGE_MAX),
        .output = buf_with_max(SIZE_MAX / 2), /* flush() bounds it */
    };
    return run_host(&host, policy, &err) < 0 ? output_error(&err) : 0;
}
