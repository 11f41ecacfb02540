#include "e2b/route_input.h"

#include "e2b/commands.h"
#include "e2b/stream.h"
#include "e2b/wire.h"
#include "io/loop.h"

/* Of base64, which is decoded a slice at a time. */
#define SLICE (256 * KIB)
#define MESSAGE_MAX (2 * MIB)
#define MESSAGES_PER_TURN 64

struct input {
    struct api_call *call;
    struct e2b_sandbox *sandbox; /* held */
    char *process;
    struct bytes encoded; /* what is left to write */
    struct buf slice;
    bool closes;
    struct process_call *writing;

    /* Of a stream. */
    struct event *next_turn; /* NULL for a single message */
    struct buf unread;
    json_t *message; /* which `encoded` lies in */
    uint64_t claimed_bytes;
    bool ended;
};

static struct api_call *input_free(struct input *input)
{
    struct api_call *call = input->call;
    *tenant_buffered_bytes(api_tenant(call)) -= input->claimed_bytes;
    e2b_release(input->sandbox);
    loop_drop(&input->next_turn);
    buf_free(&input->slice);
    buf_free(&input->unread);
    json_decref(input->message);
    free(input->process);
    free(input);
    return call;
}

static void succeed(struct input *input)
{
    json_auto_t *empty = json_object();
    if (!input->next_turn) {
        api_reply(input_free(input), 200, empty);
        return;
    }
    struct e2b_stream *stream =
        e2b_stream_new(input_free(input), E2B_ENVELOPES, (struct e2b_stream_hooks){0});
    e2b_stream_send(stream, json_incref(empty));
    e2b_stream_end(stream, 0, NULL);
}

static int take_data(struct input *input, const json_t *holder, struct err *err)
{
    const json_t *data = e2b_member(holder, "input");
    const char *text = "";
    if (e2b_read_text(data, "stdin", &text, err) < 0 || e2b_read_text(data, "pty", &text, err) < 0)
        return -EINVAL;
    input->encoded = bytes_of(text);
    return 0;
}

static int take_process(struct input *input, const json_t *holder, struct err *err)
{
    free(input->process);
    input->process = e2b_find_process(input->sandbox, holder, !input->closes, err);
    return input->process ? 0 : -ENOENT;
}

/* 1 if there was a whole one. */
static int take_message(struct input *input, struct err *err)
{
    json_decref(mem_take(&input->message));
    ssize_t used = e2b_read_envelope(buf_bytes(&input->unread), MESSAGE_MAX, &input->message, err);
    if (used == 0 && input->ended && input->unread.len)
        return err_refuse(err, ERR_INVALID, "the stream is cut short");
    if (used <= 0)
        return (int)used;
    buf_consume(&input->unread, (size_t)used);
    const json_t *start = e2b_member(input->message, "start");
    if (!start && !input->process)
        return err_refuse(err, ERR_INVALID, "a stream of input begins by naming its command");
    int rc = start ? take_process(input, start, err)
                   : take_data(input, e2b_member(input->message, "data"), err);
    return rc < 0 ? rc : 1;
}

static void on_written(void *context, json_t *answer, const struct err *err);

static int write_slice(struct input *input, struct err *err)
{
    size_t len = input->encoded.len < SLICE ? input->encoded.len : SLICE;
    buf_free(&input->slice);
    if (len && codec_add_unbase64(&input->slice, (struct bytes){input->encoded.data, len}) < 0)
        return err_refuse(err, ERR_INVALID, "the input is not base64");
    if (len)
        input->encoded = (struct bytes){input->encoded.data + len, input->encoded.len - len};
    const struct session *session = e2b_session(input->sandbox, err);
    struct process_question question = {PROCESS_WRITE, PROCESS_PATIENCE_MAX_MS,
                                        .input = buf_bytes(&input->slice),
                                        .ends_input = input->closes};
    input->closes = false;
    return session ? processes_ask(session_processes(session), input->process, &question,
                                   (struct session_reply){on_written, input}, &input->writing, err)
                   : -ENOENT;
}

static void go_on(struct input *input)
{
    struct err err;
    int rc = input->next_turn != NULL;
    for (int i = 0; i < MESSAGES_PER_TURN && rc > 0 && !input->encoded.len; i++)
        rc = take_message(input, &err);
    if (rc >= 0 && (input->encoded.len || input->closes))
        rc = write_slice(input, &err);
    if (rc < 0) {
        e2b_fail(input_free(input), &err);
    } else if (!rc && !input->writing && input->ended) {
        succeed(input);
    } else {
        http_pause_body(api_connection(input->call), rc || input->writing);
        if (rc)
            loop_set_timer(input->next_turn, 0);
    }
}

static void on_written(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    struct input *input = context;
    input->writing = NULL;
    if (!api_connection(input->call))
        api_finish(input_free(input), false);
    else if (err)
        e2b_fail(input_free(input), err);
    else
        go_on(input);
}

static void on_next_turn(int fd, short what, void *input)
{
    (void)fd, (void)what;
    go_on(input);
}

static void on_piece(struct api_call *call, struct bytes data)
{
    struct input *input = api_state(call);
    struct err err;
    buf_add(&input->unread, data.data, data.len);
    if (tenant_claim(api_tenant(call), &input->claimed_bytes, input->unread.len, &err) < 0)
        api_fail(input_free(input), &err);
    else
        go_on(input);
}

static void on_end(struct api_call *call)
{
    struct input *input = api_state(call);
    input->ended = true;
    go_on(input);
}

static void on_gone(struct api_call *call)
{
    struct input *input = api_state(call);
    if (input->writing)
        process_call_abandon(input->writing);
    else
        api_finish(input_free(input), false);
}

/* NULL after refusing the call. */
static struct input *begin(struct api_call *call)
{
    static const struct api_hooks hooks = {on_piece, on_end, NULL, on_gone};
    if (!e2b_session_for(call))
        return NULL;
    struct input *input = mem_alloc(sizeof *input);
    *input = (struct input){call, e2b_hold(e2b_sandbox_for(call)), .slice = buf_with_max(SLICE),
                            .unread = buf_with_max(2 * MESSAGE_MAX)};
    api_accept(call, &hooks, input);
    return input;
}

static void take_single(struct api_call *call, bool closes)
{
    struct input *input = begin(call);
    if (!input)
        return;
    const json_t *request = api_body(call)->json;
    input->ended = true;
    input->closes = closes;
    struct err err;
    if (take_process(input, request, &err) < 0 || (!closes && take_data(input, request, &err) < 0))
        api_fail(input_free(input), &err);
    else
        go_on(input);
}

void e2b_route_send_input(struct api_call *call)
{
    take_single(call, false);
}

void e2b_route_close_input(struct api_call *call)
{
    take_single(call, true);
}

void e2b_route_stream_input(struct api_call *call)
{
    struct input *input = begin(call);
    if (!input)
        return;
    input->next_turn = loop_timer(api_site(call)->events, on_next_turn, input);
    http_let_last(api_connection(call));
}
