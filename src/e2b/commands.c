#include "e2b/commands.h"

#include "base/member.h"
#include "base/text.h"
#include "e2b/command_order.h"
#include "e2b/places.h"
#include "e2b/refusals.h"
#include "e2b/stream.h"
#include "e2b/wire.h"
#include "io/loop.h"
#include "session/process_tap.h"

#include <signal.h>
#include <sys/queue.h>

struct follower {
    LIST_ENTRY(follower) link;
    struct command *command;
    struct e2b_stream *stream;
};

struct command {
    LIST_ENTRY(command) link;
    struct e2b_sandbox *sandbox; /* held */
    json_t *config;              /* as it is listed */
    char *tag;
    bool has_terminal, has_input;
    LIST_HEAD(, follower) followers;

    pid_t pid;
    char *id;      /* NULL until its start has been answered, and if that was a refusal */
    json_t *early; /* the messages that came before then; NULL afterwards */
    json_t *result;
    uint64_t timeout_ms; /* 0 for none */
    struct event *deadline;
    bool timed_out;
};

LIST_HEAD(commands, command);
static const struct e2b_part part = {sizeof(struct commands)};

/* NULL once the sandbox has ended. */
static struct processes *processes_of(const struct command *command)
{
    const struct session *session = e2b_session(command->sandbox, NULL);
    return session ? session_processes(session) : NULL;
}

static json_t *event_of(const char *kind, json_t *body)
{
    return json_pack("{s{so}}", "event", kind, body);
}

/* The slowest follower sets the pace, so none misses a byte. */
static void pace(const struct command *command)
{
    bool is_behind = false;
    const struct follower *follower;
    LIST_FOREACH(follower, &command->followers, link)
    is_behind |= e2b_stream_is_behind(follower->stream);
    struct processes *processes = command->id ? processes_of(command) : NULL;
    if (processes)
        processes_pause(processes, command->id, is_behind);
}

static void broadcast(const struct command *command, json_t *message)
{
    const struct follower *follower;
    if (command->early)
        json_array_append(command->early, message);
    else
        LIST_FOREACH(follower, &command->followers, link)
    e2b_stream_send(follower->stream, json_incref(message));
    json_decref(message);
}

static void follower_end(struct follower *follower, int status, const char *detail)
{
    LIST_REMOVE(follower, link);
    e2b_stream_end(follower->stream, status, detail);
    free(follower);
}

static void end_followers(const struct command *command, int status, const char *detail)
{
    for (struct follower *each = LIST_FIRST(&command->followers), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        follower_end(each, status, detail);
    }
}

static void on_drained(void *follower)
{
    pace(((struct follower *)follower)->command);
}

/* Until its start is answered, that borrows the call's trace. */
static void on_gone(void *context)
{
    struct follower *follower = context;
    const struct command *command = follower->command;
    if (command->early)
        return;
    follower_end(follower, 0, NULL);
    pace(command);
}

static struct follower *follow(struct command *command, struct api_call *call)
{
    struct follower *follower = mem_alloc(sizeof *follower);
    follower->command = command;
    follower->stream = e2b_stream_new(call, E2B_ENVELOPES,
                                      (struct e2b_stream_hooks){on_drained, on_gone, follower});
    LIST_INSERT_HEAD(&command->followers, follower, link);
    return follower;
}

/* A server that drains waits for a command that has a timeout. */
static void greet(const struct follower *follower)
{
    const struct command *command = follower->command;
    if (!command->timeout_ms || command->has_terminal)
        e2b_stream_let_last(follower->stream);
    e2b_stream_send(follower->stream, event_of("start", json_pack("{si}", "pid", command->pid)));
    e2b_stream_keep_alive(follower->stream, event_of("keepalive", json_object()));
}

static void command_free(struct command *command)
{
    LIST_REMOVE(command, link);
    loop_drop(&command->deadline);
    json_decref(command->config);
    json_decref(command->early);
    json_decref(command->result);
    free(command->tag);
    free(command->id);
    e2b_release(command->sandbox);
    free(command);
}

/* One that a limit or a fault has ended never has the code 0. */
static json_t *describe_end(const json_t *result)
{
    const json_t *exit_code = json_object_get(result, "exit_code");
    json_int_t code = json_integer_value(exit_code);
    json_int_t signal = json_integer_value(json_object_get(result, "signal"));
    bool is_ok = member_is(result, "status", "ok"), exited = is_ok || code;
    json_t *status = signal   ? json_sprintf("signal: %d", (int)signal)
                     : exited ? json_sprintf("exit status %d", (int)code)
                              : json_string(member_text(result, "status"));
    const char *message = member_text_or(result, "message", json_string_value(status));
    return json_pack("{sI sb ss* so}", "exitCode", exited ? code : -1, "exited", exited, "error",
                     is_ok ? NULL : message, "status", status);
}

static void conclude(struct command *command)
{
    const json_t *result = command->result;
    char time[TEXT_AMOUNT_SIZE];
    struct err err = {.kind = ERR_INTERNAL};
    int status = e2b_explain(command->sandbox, &err) == E2B_STATUS_GONE ? E2B_STATUS_GONE : 0;
    if (!status && command->timed_out && !member_is(result, "status", "ok")) {
        status = E2B_STATUS_DEADLINE;
        err_set(&err, -ETIMEDOUT, "the command was killed after its timeout of %s",
                text_duration(time, command->timeout_ms));
    } else if (!status && !command->pid) {
        status = member_is(result, "status", "rejected")         ? 403
                 : member_is(result, "status", "internal_error") ? 500
                                                                 : 400;
        err_set(&err, -EIO, "%s", member_text_or(result, "message", "the command did not start"));
    } else if (!status) {
        broadcast(command, event_of("end", describe_end(result)));
    }
    end_followers(command, status, err.text);
    command_free(command);
}

static void on_launched(void *command, pid_t pid)
{
    ((struct command *)command)->pid = pid;
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    const struct command *command = context;
    if (LIST_EMPTY(&command->followers))
        return;
    const char *name = command->has_terminal     ? "pty"
                       : stream == STREAM_STDOUT ? "stdout"
                                                 : "stderr";
    broadcast(command, event_of("data", json_pack("{so}", name, codec_json_base64(data))));
    pace(command);
}

static void on_ended(void *context, json_t *result)
{
    struct command *command = context;
    command->result = json_incref(result);
    if (!command->early)
        conclude(command);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct command *command = context;
    struct processes *processes = processes_of(command);
    command->timed_out = true;
    if (processes)
        processes_kill_leader(processes, command->id);
}

static void ignore(void *context, json_t *answer, const struct err *err)
{
    (void)context, (void)answer, (void)err;
}

static void let_run(struct command *command, const json_t *early)
{
    struct processes *processes = processes_of(command);
    struct process_question closing = {PROCESS_WRITE, .ends_input = true};
    struct process_call *unused;
    if (processes && !command->has_input)
        processes_ask(processes, command->id, &closing, (struct session_reply){ignore}, &unused,
                      NULL);
    if (command->timeout_ms)
        loop_set_timer(command->deadline, command->timeout_ms);
    greet(LIST_FIRST(&command->followers));
    for (size_t i = 0; i < json_array_size(early); i++)
        broadcast(command, json_incref(json_array_get(early, i)));
    pace(command);
}

static void on_started(void *context, json_t *answer, const struct err *err)
{
    struct command *command = context;
    json_auto_t *early = mem_take(&command->early);
    if (err) {
        struct err told = *err;
        end_followers(command, e2b_explain(command->sandbox, &told), told.text);
    } else if (command->pid) {
        command->id = mem_strdup(member_text(answer, "process_id"));
        let_run(command, early);
    }
    if (command->result)
        conclude(command);
    else if (err && !command->pid)
        command_free(command);
}

/* It is kept for listings, so it holds nothing but what a program is started with. */
static json_t *known_part(const json_t *config)
{
    return json_pack("{sO* sO* sO* sO*}", "cmd", e2b_member(config, "cmd"), "args",
                     e2b_member(config, "args"), "envs", e2b_member(config, "envs"), "cwd",
                     e2b_member(config, "cwd"));
}

static struct command *command_new(struct api_call *call, const struct command_order *order)
{
    struct command *command = mem_alloc(sizeof *command);
    *command = (struct command){
        .sandbox = e2b_hold(e2b_sandbox_for(call)),
        .config = known_part(json_object_get(api_body(call)->json, "process")),
        .tag = mem_strdup(order->tag),
        .has_terminal = order->terminal.columns > 0,
        .has_input = order->has_input,
        .early = json_array(),
        .deadline = loop_timer(api_site(call)->events, on_deadline, command),
    };
    const char *timeout = http_header(api_head(call), "Connect-Timeout-Ms");
    if (!timeout || !http_parse_number(bytes_of(timeout), &command->timeout_ms) ||
        command->timeout_ms > UINT32_MAX)
        command->timeout_ms = 0;
    LIST_INSERT_HEAD((struct commands *)e2b_part(command->sandbox, &part), command, link);
    return command;
}

/* Installers leave their PATH there. The host's /etc/profile would take ours away. NULL if there is
 * no profile. */
static char *after_profile(const struct session *session, struct bytes code)
{
    AUTO_FREE char *profile = e2b_find_profile(session);
    AUTO_FREE char *word = profile ? e2b_shell_word(profile) : NULL;
    return word ? mem_printf(". %s; %.*s", word, (int)code.len, code.data) : NULL;
}

static int start(struct api_call *call, struct session *session, struct err *err)
{
    CLEANUP(command_order_free) struct command_order order;
    AUTO_FREE char *cwd = NULL;
    if (command_order_read(api_body(call)->json, &order, err) < 0 ||
        (order.cwd && !(cwd = e2b_start_folder(session, order.cwd, err))))
        return -EINVAL;
    struct command *command = command_new(call, &order);
    AUTO_FREE char *code = order.logs_in ? after_profile(session, order.request.code) : NULL;
    if (code)
        order.request.code = bytes_of(code);
    order.request.session = session;
    order.request.cwd = cwd;
    order.request.tags.trace_id = api_trace_id(call);
    order.request.tap = &(struct process_tap){on_launched, on_output, on_ended, command};
    int rc =
        tenant_start_process(api_tenant(call), &order.request, order.terminal,
                             (struct session_reply){on_started, command, api_trace_id(call)}, err);
    if (rc < 0)
        command_free(command);
    else
        follow(command, call);
    return rc;
}

void e2b_route_start(struct api_call *call)
{
    struct session *session = e2b_session_for(call);
    struct err err;
    if (session && start(call, session, &err) < 0)
        e2b_fail(call, &err);
}

static struct command *find(struct e2b_sandbox *sandbox, const json_t *request, struct err *err)
{
    const json_t *selector = e2b_member(request, "process");
    uint64_t pid = 0;
    const char *tag = NULL;
    if (e2b_read_number(selector, "pid", UINT32_MAX, &pid, err) < 0 ||
        e2b_read_text(selector, "tag", &tag, err) < 0)
        return NULL;
    struct command *command;
    LIST_FOREACH(command, (struct commands *)e2b_part(sandbox, &part), link)
    if (command->id && (tag ? text_same(tag, command->tag) : (uint64_t)command->pid == pid))
        return command;
    err_refuse(err, ERR_NOT_FOUND, "no such command is running");
    return NULL;
}

char *e2b_find_process(struct e2b_sandbox *sandbox, const json_t *request, bool for_input,
                       struct err *err)
{
    const struct command *command = find(sandbox, request, err);
    if (command && for_input && !command->has_input)
        err_refuse(err, ERR_INVALID, "the command takes no input: start it with stdin");
    else if (command)
        return mem_strdup(command->id);
    return NULL;
}

/* NULL after refusing the call. */
static struct command *find_for(struct api_call *call)
{
    if (!e2b_session_for(call))
        return NULL;
    struct err err;
    struct command *command = find(e2b_sandbox_for(call), api_body(call)->json, &err);
    if (!command)
        api_fail(call, &err);
    return command;
}

void e2b_route_follow(struct api_call *call)
{
    struct command *command = find_for(call);
    if (command)
        greet(follow(command, call));
}

void e2b_route_list_commands(struct api_call *call)
{
    if (!e2b_session_for(call))
        return;
    json_t *list = json_array();
    const struct command *command;
    LIST_FOREACH(command, (struct commands *)e2b_part(e2b_sandbox_for(call), &part), link)
    if (command->id)
        json_array_insert_new(list, 0,
                              json_pack("{si so ss*}", "pid", command->pid, "config",
                                        json_deep_copy(command->config), "tag", command->tag));
    json_auto_t *answer = json_pack("{so}", "processes", list);
    api_reply(call, 200, answer);
}

static void answer(struct api_call *call, int rc, const struct err *err)
{
    json_auto_t *empty = json_object();
    if (rc < 0)
        e2b_fail(call, err);
    else
        api_reply(call, 200, empty);
}

static int read_signal(const json_t *request, struct err *err)
{
    json_int_t number = json_integer_value(json_object_get(request, "signal"));
    if (number == SIGKILL || member_is(request, "signal", "SIGNAL_SIGKILL"))
        return SIGKILL;
    if (number == SIGTERM || member_is(request, "signal", "SIGNAL_SIGTERM"))
        return SIGTERM;
    return err_refuse(err, ERR_INVALID, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
}

void e2b_route_signal(struct api_call *call)
{
    const struct command *command = find_for(call);
    if (!command)
        return;
    struct err err;
    int rc = read_signal(api_body(call)->json, &err);
    answer(call, rc < 0 ? rc : processes_signal(processes_of(command), command->id, rc, &err),
           &err);
}

void e2b_route_resize(struct api_call *call)
{
    const struct command *command = find_for(call);
    if (!command)
        return;
    struct err err;
    struct pty_size size;
    int rc = command_order_read_size(api_body(call)->json, &size, &err);
    answer(call, rc < 0 ? rc : processes_resize(processes_of(command), command->id, size, &err),
           &err);
}
