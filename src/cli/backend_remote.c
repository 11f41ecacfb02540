/* One request on a server. A signal ends us as usual, and the server cancels when we hang up. */
#include "cli/backend_remote.h"

#include "base/fd.h"
#include "base/member.h"
#include "base/text.h"
#include "cli/remote.h"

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
    return request->pass_input ? add_input(body, err) : 0;
}

static int on_event(void *context, const json_t *event, struct err *err)
{
    struct ending *ending = context;
    if (member_is(event, "event", "result") && !ending->result)
        ending->result = json_incref(json_object_get(event, "result"));
    if (!member_is(event, "event", "output"))
        return 0;
    const char *base64 = member_text(event, "data_base64");
    AUTO_BUF data = buf_with_max(GIB);
    if (!base64 || codec_add_unbase64(&data, bytes_of(base64)) < 0)
        return err_set(err, -EBADMSG, "the server sent output that is not base64");
    bool errors = member_is(event, "stream", "stderr");
    if (errors && data.len)
        ending->mid_line = data.data[data.len - 1] != '\n';
    int rc = fd_write_all(errors ? STDERR_FILENO : STDOUT_FILENO, data.data, data.len);
    if (rc == -EPIPE)
        ending->signal = SIGPIPE;
    return rc < 0 ? err_set(err, rc, "cannot write the output: %s", strerror(-rc)) : 0;
}

int backend_remote(const struct options *options, const struct request *request, bool stream,
                   struct ending *ending, struct err *err)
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
    if (stream)
        json_object_set_new(body, "stream", json_true());
    int rc = stream ? remote_stream(options->server, path, body, on_event, ending, err)
                    : remote_call(options->server, "POST", path, body, &ending->result, err);
    if (rc == 0 && !json_is_object(ending->result))
        return err_set(err, -EBADMSG, "the server at %s sent no result", options->server);
    return ending->signal ? 0 : rc;
}
