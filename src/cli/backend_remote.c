/* One request on a server. A signal ends us as usual, and the server cancels when we hang up. */
#include "cli/backend_remote.h"

#include "base/fd.h"
#include "base/member.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/remote_input.h"
#include "cli/remote_ports.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define INPUT_MAX (16 * MIB)
#define INPUT_PATIENCE_MS 2000

static json_t *json_of_list(const struct strlist *list)
{
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(items, codec_json_string(list->items[i]));
    return items;
}

/* A request carries its input whole, so a terminal's can't be passed on. */
static int add_input(json_t *body, struct err *err)
{
    if (isatty(STDIN_FILENO))
        return 0;
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, INPUT_PATIENCE_MS) == 0)
        err_log("waiting for the end of standard input, to send it; use </dev/null for none");
    AUTO_BUF input = buf_with_max(INPUT_MAX);
    int rc = fd_read_all(STDIN_FILENO, &input);
    if (rc < 0)
        return err_set(err, rc, "cannot send standard input: %s",
                       rc == -EMSGSIZE ? "it is larger than 16MiB" : strerror(-rc));
    if (input.len)
        json_object_set_new(body, "stdin_base64", codec_json_base64(buf_bytes(&input)));
    return 0;
}

static int fill_body(json_t *body, const struct request *request, struct err *err)
{
    for (size_t i = 0; i < request->args.count; i++)
        if (!text_is_utf8(request->args.items[i], strlen(request->args.items[i])))
            return err_set(err, -EINVAL, "the argument '%s' is not UTF-8", request->args.items[i]);
    if (request->args.count)
        json_object_set_new(body, request->kind == REQUEST_EXEC ? "argv" : "args",
                            json_of_list(&request->args));
    if (request->kind != REQUEST_EXEC) {
        bool text = text_is_utf8(request->code.data, request->code.len);
        json_object_set_new(body, text ? "code" : "code_base64",
                            (text ? codec_json_text : codec_json_base64)(request->code));
        json_object_set_new(body, "language", codec_json_string(request->language));
    }
    if (request->filename)
        json_object_set_new(body, "filename", codec_json_string(request->filename));
    if (request->kind == REQUEST_VALIDATE)
        json_object_del(body, "env");
    return 0;
}

static int on_event(void *context, const json_t *event, struct err *err)
{
    struct ending *ending = context;
    if (member_is(event, "event", "result") && !ending->result)
        ending->result = json_incref(json_object_get(event, "result"));
    if (member_is(event, "event", "error"))
        return err_set(err, -EIO, "the server answered: %s",
                       member_text_or(json_object_get(event, "error"), "detail", ""));
    if (!member_is(event, "event", "output"))
        return 0;
    const char *base64 = member_text(event, "data_base64");
    AUTO_BUF data = buf_with_max(GIB);
    if (!base64 || codec_add_unbase64(&data, bytes_of(base64)) < 0)
        return err_set(err, -EBADMSG, "the server sent output that is not base64");
    bool errors = member_is(event, "stream", "stderr");
    ending_note_output(ending, errors ? STREAM_STDERR : STREAM_STDOUT, buf_bytes(&data));
    int rc = fd_write_all(errors ? STDERR_FILENO : STDOUT_FILENO, data.data, data.len);
    if (rc == -EPIPE)
        ending->signal = SIGPIPE;
    return rc < 0 ? err_set(err, rc, "cannot write the output: %s", strerror(-rc)) : 0;
}

/* A run that we type into, or whose ports we reach. */
struct live {
    const struct options *options;
    const struct published *published;
    bool stream;
    struct ending *ending;
    struct remote_ports *ports;
};

static int on_live_event(void *context, const json_t *event, struct err *err)
{
    struct live *live = context;
    if (!member_is(event, "event", "started") || live->ports || !live->published->count)
        return live->stream || !member_is(event, "event", "output")
                   ? on_event(live->ending, event, err)
                   : 0;
    const char *id = member_text_or(event, "run_id", "");
    if (!*id || !remote_is_one_word(id, strlen(id)))
        return err_set(err, -EBADMSG, "the server sent no id for the run");
    return remote_ports_start(live->options->server, id, live->published, &live->ports, err);
}

static void add_terminal(json_t *body)
{
    struct pty_size size = console_size();
    json_object_set_new(body, "tty",
                        json_pack("{si si}", "columns", size.columns, "rows", size.rows));
    json_t *env = json_object();
    for (const char *const *name = console_variables; *name; name++)
        if (getenv(*name))
            json_object_set_new(env, *name, codec_json_string(getenv(*name)));
    json_object_update(env, json_object_get(body, "env"));
    json_object_set_new(body, "env", env);
}

static int run_live(struct live *live, const char *path, json_t *body, bool pass_input,
                    struct err *err)
{
    const struct options *options = live->options;
    sigset_t resized;
    sigemptyset(&resized);
    sigaddset(&resized, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resized, NULL);
    if (options->tty)
        add_terminal(body);
    struct remote_link *link = NULL;
    struct remote_input *input = NULL;
    int rc = remote_link_open(options->server, "POST", path, body, &link, err);
    if (rc == 0)
        rc = remote_input_start(link, pass_input, options->tty, &input, err);
    if (rc == 0)
        rc = remote_link_listen(link, on_live_event, live, err);
    remote_input_stop(input);
    remote_link_free(link);
    remote_ports_stop(live->ports);
    return rc;
}

static int run_whole(const struct options *options, const char *path, json_t *body, bool stream,
                     struct ending *ending, struct err *err)
{
    if (!stream)
        return remote_call(options->server, "POST", path, body, &ending->result, err);
    json_object_set_new(body, "stream", json_true());
    return remote_stream(options->server, path, body, on_event, ending, err);
}

int backend_remote(const struct options *options, const struct request *request,
                   const struct published *published, bool stream, struct ending *ending,
                   struct err *err)
{
    static const char *const paths[] = {
        [REQUEST_RUN] = "/v1/run",
        [REQUEST_EXEC] = "/v1/exec",
        [REQUEST_VALIDATE] = "/v1/validate",
    };
    const char *path = paths[request->kind];
    json_auto_t *body = NULL;
    if (remote_request(options, &body, err) < 0 || fill_body(body, request, err) < 0)
        return -EINVAL;
    bool is_live = options->tty || published->count;
    if (!is_live && request->pass_input && add_input(body, err) < 0)
        return -EINVAL;
    struct live live = {options, published, stream, ending};
    int rc = is_live ? run_live(&live, path, body, request->pass_input, err)
                     : run_whole(options, path, body, stream, ending, err);
    if (rc == 0 && !json_is_object(ending->result))
        return err_set(err, -EBADMSG, "the server at %s sent no result", options->server);
    return ending->signal ? 0 : rc;
}
