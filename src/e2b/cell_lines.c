#include "e2b/cell_lines.h"

#include "base/member.h"
#include "base/text.h"
#include "e2b/facts.h"
#include "io/loop.h"

/* Output is not buffered in the sandbox, so one print() is several writes. */
#define GATHER_MS 50
#define GATHER_BYTES (64 * KIB)
#define VALUE_MAX (32 * MIB)
#define FORMS_MAX 64
#define WAITING_MAX (32 * MIB)

struct cell_lines {
    struct e2b_stream *stream;
    struct buf gathered[2];
    struct event *timer;
    json_t *value; /* whose forms are coming */
    size_t value_bytes, form_count;
    json_t *error; /* the exception, until the result says what it meant */
    size_t error_bytes;
    bool overflowed;
};

static void flush_one(struct cell_lines *lines, enum stream stream, bool is_last)
{
    struct buf *text = &lines->gathered[stream];
    size_t len = text->len - (is_last ? 0 : text_partial_tail(buf_text(text), text->len));
    if (!len)
        return;
    e2b_stream_send(lines->stream,
                    json_pack("{ss so sI}", "type", stream == STREAM_STDOUT ? "stdout" : "stderr",
                              "text", codec_json_text((struct bytes){text->data, len}), "timestamp",
                              (json_int_t)e2b_now_us() * 1000));
    buf_consume(text, len);
}

static void flush(struct cell_lines *lines, bool is_last)
{
    flush_one(lines, STREAM_STDOUT, is_last);
    flush_one(lines, STREAM_STDERR, is_last);
}

static void on_timer(int fd, short what, void *lines)
{
    (void)fd, (void)what;
    flush(lines, false);
}

struct cell_lines *cell_lines_new(struct event_base *events, struct e2b_stream *stream)
{
    struct cell_lines *lines = mem_alloc(sizeof *lines);
    *lines = (struct cell_lines){
        stream, {buf_with_max(GIB), buf_with_max(GIB)}, loop_timer(events, on_timer, lines)};
    return lines;
}

void cell_lines_free(struct cell_lines *lines)
{
    buf_free(&lines->gathered[STREAM_STDOUT]);
    buf_free(&lines->gathered[STREAM_STDERR]);
    loop_drop(&lines->timer);
    json_decref(lines->value);
    json_decref(lines->error);
    free(lines);
}

void cell_lines_add_output(struct cell_lines *lines, enum stream stream, struct bytes data)
{
    buf_add(&lines->gathered[stream], data.data, data.len);
    if (lines->gathered[stream].len >= GATHER_BYTES)
        flush_one(lines, stream, false);
    else if (!evtimer_pending(lines->timer, NULL))
        loop_set_timer(lines->timer, GATHER_MS);
}

/* What is not JSON after all stays text. */
static void parse_member(json_t *object, const char *key)
{
    const char *text = member_text(object, key);
    json_t *parsed = text ? json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
    if (parsed)
        json_object_set_new(object, key, parsed);
}

static void parse_json_forms(json_t *value)
{
    json_t *extra = json_object_get(value, "extra"), *form;
    const char *type;
    parse_member(value, "json");
    json_object_foreach(extra, type, form) if (text_ends(type, "json")) parse_member(extra, type);
}

static void add_form(json_t *value, struct bytes type, struct bytes data)
{
    static const char *const known[][2] = {
        {"text/plain", "text"},        {"text/html", "html"},
        {"text/markdown", "markdown"}, {"text/latex", "latex"},
        {"image/svg+xml", "svg"},      {"image/png", "png"},
        {"image/jpeg", "jpeg"},        {"application/pdf", "pdf"},
        {"application/json", "json"},  {"application/javascript", "javascript"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (bytes_equal(type, known[i][0])) {
            json_object_set_new(value, known[i][1], codec_json_text(data));
            return;
        }
    }
    if (!json_object_get(value, "extra"))
        json_object_set_new(value, "extra", json_object());
    json_auto_t *name = codec_json_text(type);
    json_object_set_new(json_object_get(value, "extra"), json_string_value(name),
                        codec_json_text(data));
}

static bool take_form(struct cell_lines *lines, const struct frame *frame)
{
    struct bytes type = frame_get(frame, "mime_type"), data = frame_get(frame, "data");
    struct bytes role = frame_get(frame, "role");
    if (!type.len || !data.data)
        return true;
    if ((lines->value_bytes += type.len + data.len) > VALUE_MAX ||
        ++lines->form_count > FORMS_MAX || e2b_stream_waiting_bytes(lines->stream) > WAITING_MAX)
        return false;
    if (!lines->value)
        lines->value = json_pack("{ss}", "type", "result");
    add_form(lines->value, type, data);
    if (bytes_equal(role, "form"))
        return true;
    json_object_set_new(lines->value, "is_main_result", json_boolean(bytes_equal(role, "value")));
    flush(lines, false);
    e2b_stream_send_large(lines->stream, mem_take(&lines->value), lines->value_bytes,
                          parse_json_forms);
    lines->value_bytes = lines->form_count = 0;
    return true;
}

static json_t *text_in(const struct frame *frame, const char *key)
{
    struct bytes text = frame_get(frame, key);
    return codec_json_text(text.data ? text : bytes_of(""));
}

bool cell_lines_add_frame(struct cell_lines *lines, const struct frame *frame)
{
    if (bytes_equal(frame->type, "output") && !lines->overflowed)
        lines->overflowed = !take_form(lines, frame);
    if (bytes_equal(frame->type, "exception")) {
        json_decref(lines->error);
        lines->error = json_pack("{so so so}", "name", text_in(frame, "name"), "value",
                                 text_in(frame, "value"), "traceback", text_in(frame, "traceback"));
        lines->error_bytes = frame->pairs.len;
    }
    return !lines->overflowed;
}

static void send_error(struct cell_lines *lines)
{
    flush(lines, true);
    json_object_set_new(lines->error, "type", json_string("error"));
    e2b_stream_send_large(lines->stream, mem_take(&lines->error), lines->error_bytes, NULL);
}

void cell_lines_fail(struct cell_lines *lines, const char *name, const char *value)
{
    if (!lines->error)
        lines->error = json_pack("{ss}", "traceback", "");
    json_object_set_new(lines->error, "name", json_string(name));
    json_object_set_new(lines->error, "value", codec_json_string(value));
    send_error(lines);
}

static const char *name_of(const json_t *result)
{
    static const char *const names[][2] = {
        {"timeout", "TimeoutError"},        {"limit", "LimitError"},
        {"rejected", "PolicyError"},        {"cancelled", "CancelledError"},
        {"internal_error", "SandboxError"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (member_is(result, "status", names[i][0]))
            return names[i][1];
    return "ProcessError";
}

static void note(struct cell_lines *lines, const char *text)
{
    buf_printf(&lines->gathered[STREAM_STDERR], "fumehood: %s\n", text);
}

void cell_lines_end(struct cell_lines *lines, const json_t *result, const struct strlist *untold)
{
    AUTO_FREE char *message =
        mem_printf("%s%s", member_text_or(result, "message", "the cell failed"),
                   member_is(result, "status", "timeout") ? " (the server's limits.timeout)" : "");
    bool is_ok = member_is(result, "status", "ok"), is_own = member_is(result, "status", "error");
    const json_t *warnings = json_object_get(result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (!strlist_has(untold, json_string_value(json_array_get(warnings, i))))
            note(lines, json_string_value(json_array_get(warnings, i)));
    if (is_own && lines->error &&
        (json_array_size(json_object_get(result, "denials")) ||
         json_is_true(json_object_get(result, "state_lost"))))
        note(lines, message);
    if (lines->overflowed)
        cell_lines_fail(lines, "LimitError", "the cell displayed more than its client could take");
    else if (is_ok)
        flush(lines, true);
    else if (is_own && lines->error)
        send_error(lines);
    else
        cell_lines_fail(lines, name_of(result), message);
}
