/* `fumehood mcp`: the protocol on standard input and output, one message a line. */
#include "mcp/mcp.h"

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/jobcontrol.h"
#include "cli/options.h"
#include "cli/output.h"
#include "service/service.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* A host that closes our input wants us gone; a shell pipe still wants its answers. */
#define LAST_ANSWERS_MS 2000
#define READ_SIZE (64 * KIB)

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
    struct mcp *mcp;
    struct mcp_message message; /* all but the body */
    struct buf input;
    bool skipping; /* the rest of a line that is too long */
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
    while (host->output_sent < output->len && poll(&room, 1, 0) > 0) {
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
    if (!host->input_ended)
        event_add(host->readable, NULL);
    else if (!host->unanswered)
        event_base_loopbreak(host->events);
}

static void on_writable(evutil_socket_t fd, short what, void *host)
{
    (void)fd, (void)what;
    flush(host);
}

static void on_reply(void *context, const struct mcp_reply *reply)
{
    struct host *host = context;
    host->unanswered--;
    if (reply->body) {
        codec_add_json(&host->output, reply->body);
        buf_add_text(&host->output, "\n");
    }
    flush(host);
}

static void receive_line(struct host *host)
{
    struct bytes line = buf_bytes(&host->input);
    size_t start = strncmp(line.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (host->skipping || start + strspn(line.data + start, " \t\r") < line.len) {
        struct mcp_message message = host->message;
        size_t how = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
        if (!host->skipping)
            message.body = json_loadb(line.data + start, line.len - start, how, NULL);
        host->unanswered++;
        mcp_receive(host->mcp, &message, (struct mcp_replier){on_reply, host});
        json_decref(message.body);
    }
    buf_free(&host->input);
    host->skipping = false;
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
    char chunk[READ_SIZE];
    ssize_t len = read(fd, chunk, sizeof chunk);
    if (len == 0 || (len < 0 && errno != EINTR && errno != EAGAIN))
        end_input(host);
    for (ssize_t at = 0; at < len;) {
        const char *newline = memchr(chunk + at, '\n', (size_t)(len - at));
        ssize_t end = newline ? newline - chunk : len;
        host->skipping =
            host->skipping || buf_add(&host->input, chunk + at, (size_t)(end - at)) < 0;
        if (newline)
            receive_line(host);
        at = end + 1;
    }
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
        host->mcp = mcp_new();
        host->message.tenant = service_tenant(service, NULL);
        serve(host);
        service_stop(service);
        mcp_free(host->mcp);
        service_free(service);
    }
    event_base_free(host->events);
    buf_free(&host->input);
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
        .input = buf_with_max(MCP_MESSAGE_MAX),
        .output = buf_with_max(SIZE_MAX / 2), /* flush() bounds it */
    };
    return run_host(&host, policy, &err) < 0 ? output_error(&err) : 0;
}
