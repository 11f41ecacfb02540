#include "server/body.h"

#include "base/text.h"
#include "policy/spelling.h"

#include <signal.h>
#include <string.h>

#define CANCEL_KEY_MAX 256

/* Each reader checks one field's value, and stores it at `place`. */

static int read_bytes(struct body *body, json_t *value, void *place, struct err *err)
{
    struct bytes *bytes = place;
    if (!json_is_string(value))
        return err_refuse(err, ERR_INVALID, "must be a string");
    if (bytes->data)
        return err_refuse(err, ERR_INVALID, "is given both as text and as base64");
    char *text;
    ssize_t len = long_strings_take(&body->long_strings, value, &text);
    if (len == -EINVAL)
        return err_refuse(err, ERR_INVALID,
                          "is not JSON: it has a control character, a bad escape or bad UTF-8");
    *bytes = len < 0 ? (struct bytes){json_string_value(value), json_string_length(value)}
                     : (struct bytes){text, (size_t)len};
    return 0;
}

static int read_base64(struct body *body, json_t *value, void *place, struct err *err)
{
    struct bytes *bytes = place;
    int rc = read_bytes(body, value, bytes, err);
    if (rc < 0)
        return rc;
    char *decoded = (char *)bytes->data;
    if (bytes->data == json_string_value(value))
        strlist_push(&body->decoded, decoded = mem_alloc(bytes->len + 1));
    ssize_t len = codec_unbase64(decoded, *bytes);
    if (len < 0)
        return err_refuse(err, ERR_INVALID, "is not valid base64");
    decoded[len] = '\0';
    *bytes = (struct bytes){decoded, (size_t)len};
    return 0;
}

static int read_attached(struct body *body, json_t *value, void *place, struct err *err)
{
    struct bytes *left = &body->attached;
    uint64_t len = (uint64_t)json_integer_value(value);
    if (!json_is_integer(value) || len > left->len)
        return err_refuse(err, ERR_INVALID, "must be the length of what is attached");
    *(struct bytes *)place = (struct bytes){left->data, len};
    *left = (struct bytes){left->data + len, left->len - len};
    return 0;
}

static bool is_attached(const struct body *body, const json_t *value)
{
    return body->attached.data && json_is_integer(value);
}

static int read_input(struct body *body, json_t *value, void *place, struct err *err)
{
    return (is_attached(body, value) ? read_attached : read_bytes)(body, value, place, err);
}

static int read_text(struct body *body, json_t *value, void *place, struct err *err)
{
    struct bytes text = {0};
    int rc = read_bytes(body, value, &text, err);
    if (text.len && memchr(text.data, '\0', text.len))
        return err_refuse(err, ERR_INVALID, "must not hold a NUL");
    *(const char **)place = text.data;
    return rc;
}

static int read_key(struct body *body, json_t *value, void *place, struct err *err)
{
    int rc = read_text(body, value, place, err);
    size_t len = json_string_length(value);
    if (rc == 0 && (!len || len > CANCEL_KEY_MAX))
        return err_refuse(err, ERR_INVALID, "must have 1 to %d bytes", CANCEL_KEY_MAX);
    return rc;
}

static int read_flag(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    *(bool *)place = json_is_true(value);
    return json_is_boolean(value) ? 0 : err_refuse(err, ERR_INVALID, "must be true or false");
}

static int read_object(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    *(json_t **)place = value;
    return json_is_object(value) ? 0 : err_refuse(err, ERR_INVALID, "must be an object");
}

static int read_array(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    *(json_t **)place = value;
    return json_is_array(value) ? 0 : err_refuse(err, ERR_INVALID, "must be a list");
}

static int read_timeout(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    uint64_t *ms = place;
    AUTO_FREE char *text = json_is_boolean(value) ? NULL : policy_scalar_text(value);
    if (text && spelling_same(text, "unlimited"))
        *ms = UNLIMITED;
    else if (!text || policy_parse_duration(text, ms, NULL) < 0 || !*ms)
        return err_refuse(err, ERR_INVALID,
                          "must be more than 0: seconds, or a time such as \"500ms\"");
    return 0;
}

/* 0 if it is not one. In JSON, 80.0 is a whole number too. */
static uint16_t read_extent(const json_t *object, const char *name)
{
    double number = json_number_value(json_object_get(object, name));
    return number >= 1 && number <= UINT16_MAX && number == (uint16_t)number ? (uint16_t)number : 0;
}

bool body_read_size(const json_t *object, struct pty_size *out)
{
    *out = (struct pty_size){read_extent(object, "columns"), read_extent(object, "rows")};
    return out->columns && out->rows;
}

static int read_terminal(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    if (json_object_size(value) != 2 || !body_read_size(value, place))
        return err_refuse(err, ERR_INVALID, "must have 'columns' and 'rows', from 1 to 65535");
    return 0;
}

static int read_list(struct body *body, json_t *value, void *place, struct err *err)
{
    if (!json_is_array(value))
        return err_refuse(err, ERR_INVALID, "must be a list of strings");
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *item = "";
        if (read_text(body, json_array_get(value, i), &item, NULL) < 0)
            return err_refuse(err, ERR_INVALID, "must be a list of strings without NULs");
        strlist_add(place, item);
    }
    return 0;
}

/* JSON does not tell 2.0 from 2. Anything else, and any that a double might round, gives -1. */
static json_int_t whole_number(const json_t *value)
{
    double number = json_is_number(value) ? json_number_value(value) : -1;
    bool fits = number >= 0 && number <= 1e15 && (double)(json_int_t)number == number;
    return fits ? (json_int_t)number : -1;
}

static int read_patience(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    double ms = json_number_value(value) * 1000;
    if (!json_is_number(value) || ms < 0 || ms > PROCESS_PATIENCE_MAX_MS)
        return err_refuse(err, ERR_INVALID, "must be from 0 to %d seconds",
                          PROCESS_PATIENCE_MAX_MS / 1000);
    *(uint64_t *)place = (uint64_t)ms;
    return 0;
}

static int read_offset(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    json_int_t offset = whole_number(value);
    if (offset < 0)
        return err_refuse(err, ERR_INVALID, "must be a whole number, from 0 to 10^15");
    *(uint64_t *)place = (uint64_t)offset;
    return 0;
}

static int read_signal(struct body *body, json_t *value, void *place, struct err *err)
{
    (void)body;
    json_int_t number = whole_number(value);
    if (number < 1 || number >= NSIG)
        return err_refuse(err, ERR_INVALID, "must be a signal's number, from 1 to %d", NSIG - 1);
    *(int *)place = (int)number;
    return 0;
}

static int read_env(struct body *body, json_t *value, void *place, struct err *err)
{
    if (!json_is_object(value))
        return err_refuse(err, ERR_INVALID, "must map names to strings");
    const char *name, *text = "";
    json_t *item;
    json_object_foreach(value, name, item)
    {
        if (!*name || strchr(name, '='))
            return err_refuse(err, ERR_INVALID, "has '%s', which can't be a variable's name", name);
        if (read_text(body, item, &text, NULL) < 0)
            return err_refuse(err, ERR_INVALID, "must give %s a string without NULs", name);
        strlist_push(place, mem_printf("%s=%s", name, text));
    }
    return 0;
}

static int read_inherited(struct body *body, json_t *value, void *place, struct err *err)
{
    body->request.inherited = place;
    return read_env(body, value, place, err);
}

static const char *keep_path(struct body *body, const char *spelled)
{
    char *path = text_unspell_name(spelled);
    strlist_push(&body->decoded, path);
    return path;
}

static int read_path(struct body *body, json_t *value, void *place, struct err *err)
{
    const char **path = place;
    int rc = read_text(body, value, path, err);
    if (rc == 0)
        *path = keep_path(body, *path);
    return rc;
}

static int read_files(struct body *body, json_t *value, void *place, struct err *err)
{
    if (!json_is_object(value))
        return err_refuse(err, ERR_INVALID, "must map paths to base64");
    struct request_file *file = mem_alloc((json_object_size(value) + 1) * sizeof *file);
    *(struct request_file **)place = file;
    const char *path;
    json_t *content;
    json_object_foreach(value, path, content)
    {
        file->path = keep_path(body, path);
        if ((is_attached(body, content) ? read_attached : read_base64)(body, content,
                                                                       &file->content, NULL) < 0)
            return err_refuse(err, ERR_INVALID, "must give %s as base64", path);
        body->request.file_count++;
        file++;
    }
    return 0;
}

enum {
    STEPS = BODY_STEP_RUN | BODY_STEP_EXEC,
    SCRIPTS = BODY_RUN | BODY_STEP_RUN,
    SOURCES = SCRIPTS | BODY_VALIDATE,
    PROGRAMS = BODY_EXEC | BODY_STEP_EXEC,
    RUNS = SCRIPTS | PROGRAMS,
    JOBS = RUNS | BODY_VALIDATE | BODY_COMMAND,
    POLICIES = BODY_RUN | BODY_EXEC | BODY_VALIDATE | BODY_OPEN | BODY_CHANGES | BODY_LOOK,
};

#define AT(field) offsetof(struct body, field)
static const struct field {
    const char *name;
    int (*read)(struct body *body, json_t *value, void *place, struct err *err);
    size_t offset;
    unsigned uses;
} fields[] = {
    {"code", read_bytes, AT(request.code), SOURCES | BODY_COMMAND | BODY_START},
    {"code_base64", read_base64, AT(request.code), SOURCES | BODY_COMMAND | BODY_START},
    {"language", read_text, AT(request.language), SOURCES},
    {"filename", read_path, AT(request.filename), SOURCES},
    {"save", read_flag, AT(request.save), SCRIPTS},
    {"args", read_list, AT(request.args), SCRIPTS},
    {"argv", read_list, AT(request.args), PROGRAMS | BODY_START},
    {"timeout", read_timeout, AT(request.timeout_ms), JOBS | BODY_START},
    {"agent_id", read_text, AT(request.agent_id),
     BODY_LOOK | BODY_START | JOBS | BODY_OPEN | BODY_CHANGES},
    {"metadata", read_object, AT(request.tags.metadata),
     BODY_FORK | BODY_START | JOBS | BODY_OPEN | BODY_CHANGES},
    {"env", read_env, AT(request.env), BODY_START | RUNS | BODY_OPEN},
    {"stdin", read_input, AT(request.input), RUNS | BODY_WRITE},
    {"stdin_base64", read_base64, AT(request.input), RUNS | BODY_WRITE},
    {"files", read_files, AT(request.files), RUNS | BODY_COMMAND},
    {"executable", read_list, AT(executable), RUNS | BODY_COMMAND},
    {"return_files", read_flag, AT(request.return_files), RUNS | BODY_COMMAND},
    {"raw_output", read_flag, AT(request.raw_output), RUNS | BODY_COMMAND | BODY_START},
    {"stream", read_flag, AT(stream), RUNS | BODY_COMMAND},
    {"tty", read_terminal, AT(terminal), BODY_RUN | BODY_EXEC | BODY_START | BODY_RESIZE},
    {"cancel_key", read_key, AT(cancel_key), JOBS | BODY_CANCEL},
    {"atomic", read_flag, AT(request.atomic), STEPS},
    {"cwd", read_path, AT(request.cwd), STEPS | BODY_START},
    {"wait", read_patience, AT(question.patience_ms), BODY_READ | BODY_WAIT | BODY_WRITE},
    {"stdout_offset", read_offset, AT(question.offsets[STREAM_STDOUT]), BODY_READ},
    {"stderr_offset", read_offset, AT(question.offsets[STREAM_STDERR]), BODY_READ},
    {"close", read_flag, AT(question.ends_input), BODY_WRITE},
    {"signal", read_signal, AT(signal), BODY_SIGNAL},
    {"mark", read_text, AT(mark), BODY_ROLLBACK},
    {"snapshot", read_text, AT(snapshot), BODY_OPEN},
    {"count", read_offset, AT(count), BODY_FORK},
    {"reseed", read_flag, AT(reseed), BODY_FORK | BODY_OPEN},
    {"paths", read_array, AT(paths), BODY_CHANGES},
    {"ignored", read_flag, AT(ignored), BODY_CHANGES},
    {"policy", read_object, AT(policy.document), POLICIES},
    {"limits", read_object, AT(policy.limits), BODY_RUN | BODY_EXEC},
    {"profile", read_text, AT(policy.profile), POLICIES | BODY_PRIVATE},
    {"policy_file", read_text, AT(policy.file), POLICIES | BODY_PRIVATE},
    {"base_dir", read_text, AT(policy.base_dir), POLICIES | BODY_PRIVATE},
    {"default_python", read_text, AT(policy.default_python), POLICIES | BODY_PRIVATE},
    {"environ", read_inherited, AT(inherited), POLICIES | BODY_PRIVATE},
    {"caller", read_text, AT(request.caller),
     BODY_LOOK | JOBS | BODY_OPEN | BODY_CHANGES | BODY_PRIVATE},
    {"audit_record", read_flag, AT(audit_record), JOBS | BODY_OPEN | BODY_PRIVATE},
};
#undef AT

static const char *const bulk_fields[] = {"code",         "code_base64", "stdin",
                                          "stdin_base64", "files",       NULL};

static bool is_allowed(const struct field *field, unsigned use)
{
    return (field->uses & use & ~BODY_PRIVATE) && !(field->uses & ~use & BODY_PRIVATE);
}

static int refuse_field(const char *name, unsigned use, struct err *err)
{
    struct spelling spelling = {.typed = name};
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (is_allowed(field, use))
            spelling_offer(&spelling, field->name);
    if (spelling.nearest && spelling_is_close(&spelling))
        return err_refuse(err, ERR_INVALID, "this route has no field '%s'; the nearest is '%s'",
                          name, spelling.nearest);
    return err_refuse(err, ERR_INVALID, "this route has no field '%s'", name);
}

static int read_field(struct body *body, const char *name, json_t *value, unsigned use,
                      struct err *err)
{
    const struct field *field = fields;
    while (field < fields + COUNT_OF(fields) && strcmp(field->name, name) != 0)
        field++;
    if (field == fields + COUNT_OF(fields) || !is_allowed(field, use))
        return refuse_field(name, use, err);
    struct err why;
    if (!json_is_null(value) && field->read(body, value, (char *)body + field->offset, &why) < 0)
        return err_refuse(err, ERR_INVALID, "'%s' %s", name, why.text);
    return 0;
}

static int check_required(const struct body *body, unsigned use, struct err *err)
{
    bool has_argv = json_is_array(json_object_get(body->json, "argv"));
    if ((use & BODY_START) && (body->request.code.data ? has_argv : !body->request.args.count))
        return err_refuse(err, ERR_INVALID, "give either 'argv', which names a program, or 'code'");
    if ((use & BODY_SIGNAL) && !body->signal)
        return err_refuse(err, ERR_INVALID, "'signal' is missing");
    if ((use & BODY_RESIZE) && !body->terminal.columns)
        return err_refuse(err, ERR_INVALID, "'tty' is missing");
    if ((use & (SOURCES | BODY_COMMAND)) && !body->request.code.data)
        return err_refuse(err, ERR_INVALID, "'code' is missing");
    if ((use & PROGRAMS) && !body->request.args.count)
        return err_refuse(err, ERR_INVALID, "'argv' must name a program");
    if ((use & BODY_CANCEL) && !body->cancel_key)
        return err_refuse(err, ERR_INVALID, "'cancel_key' is missing");
    if ((use & BODY_ROLLBACK) && !body->mark)
        return err_refuse(err, ERR_INVALID, "'mark' is missing");
    return 0;
}

static int mark_executable(struct body *body, struct err *err)
{
    struct request_file *files = (struct request_file *)body->request.files;
    json_auto_t *wanted = json_object();
    for (size_t i = 0; i < body->executable.count; i++)
        json_object_set_new_nocheck(wanted, keep_path(body, body->executable.items[i]),
                                    json_true());
    for (size_t i = 0; i < body->request.file_count; i++)
        files[i].executable = json_object_del(wanted, files[i].path) == 0;
    if (json_object_size(wanted))
        return err_refuse(err, ERR_INVALID, "'executable' names '%.200s', which is not in 'files'",
                          json_object_iter_key(json_object_iter(wanted)));
    return 0;
}

static int read_fields(json_t *json, unsigned use, struct body *out, struct err *err)
{
    if (!json_is_object(json))
        return err_refuse(err, ERR_INVALID, "the body must be a JSON object");
    if (use & (PROGRAMS | BODY_VALIDATE))
        out->request.kind = use & PROGRAMS ? REQUEST_EXEC : REQUEST_VALIDATE;
    if (use & BODY_COMMAND)
        out->request.language = "bash";
    out->count = 1;
    out->reseed = true;
    out->question.offsets[STREAM_STDOUT] = out->question.offsets[STREAM_STDERR] = PROCESS_UNREAD;
    const char *name;
    json_t *value;
    json_object_foreach(json, name, value)
    {
        int rc = read_field(out, name, value, use, err);
        if (rc < 0)
            return rc;
    }
    int rc = out->executable.count ? mark_executable(out, err) : 0;
    return rc < 0 ? rc : check_required(out, use, err);
}

int body_read(struct buf *text, unsigned use, struct body *out, struct err *err)
{
    *out = (struct body){0};
    if (use & BODY_ANY_JSON) {
        json_text_parse(buf_bytes(text), &out->json, NULL);
        return 0;
    }
    size_t len = use & BODY_ATTACHED ? strlen(buf_text(text)) : text->len;
    if (len < text->len)
        out->attached = (struct bytes){text->data + len + 1, text->len - len - 1};
    int rc = 0;
    if (len)
        rc = long_strings_parse(&out->long_strings, text->data, len, bulk_fields, &out->json, err);
    else
        out->json = json_object();
    if (rc == 0)
        rc = read_fields(out->json, use, out, err);
    if (rc == 0 && out->attached.len)
        return err_refuse(err, ERR_INVALID, "more is attached than the body's lengths add up to");
    return rc;
}

void body_free(struct body *body)
{
    json_decref(body->json);
    strlist_free(&body->request.args);
    strlist_free(&body->request.env);
    strlist_free(&body->inherited);
    strlist_free(&body->executable);
    strlist_free(&body->decoded);
    free((void *)body->request.files);
    *body = (struct body){0};
}
