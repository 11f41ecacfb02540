#include "audit/record.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define CODE_HASH_LEN 16
/* Code decides how many findings and denials there are, and how long. With these bounds, even text
 * that is all escapes keeps a record under RECORD_MAX. */
#define MESSAGE_MAX (2 * KIB)
#define REASON_MAX 512
#define LIST_MAX (16 * KIB)
/* More than the proxy lets a run reach, so that no flood of destinations can hide one. */
#define NETWORK_MAX (65 * KIB)
#define DUMP_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

static void copy_text(char *out, size_t size, const char *text)
{
    size_t len = text ? strnlen(text, size - 1) : 0;
    if (len)
        memcpy(out, text, len);
}

static void note_touched(struct record_start *start, const struct strlist *paths)
{
    start->touched_count = (uint32_t)paths->count;
    size_t used = 0;
    for (size_t i = 0; i < paths->count; i++) {
        size_t size = strlen(paths->items[i]) + 1;
        if (size > sizeof start->touched - used)
            return;
        memcpy(start->touched + used, paths->items[i], size);
        used += size;
    }
}

/* Adds both texts or neither; `second` may be NULL. */
static bool note_texts(struct record_start *start, size_t *used, const char *first,
                       const char *second)
{
    size_t first_size = strlen(first) + 1, second_size = second ? strlen(second) + 1 : 0;
    if (first_size + second_size > sizeof start->caller - *used)
        return false;
    memcpy(start->caller + *used, first, first_size);
    if (second)
        memcpy(start->caller + *used + first_size, second, second_size);
    *used += first_size + second_size;
    return true;
}

static void note_caller(struct record_start *start, const struct audit_request *request)
{
    const struct tags *tags = &request->tags;
    copy_text(start->caller, sizeof start->caller, request->agent_id);
    size_t used = strlen(start->caller) + 1;
    if (!note_texts(start, &used, tags->trace_id ? tags->trace_id : "", NULL) ||
        !(tags->metadata || tags->session_metadata))
        return;
    json_auto_t *pairs = tags_metadata(tags);
    char count[24];
    snprintf(count, sizeof count, "%zu", json_object_size(pairs));
    if (!note_texts(start, &used, count, NULL))
        return;
    const char *name;
    json_t *value;
    json_object_foreach(pairs, name, value)
        note_texts(start, &used, name, json_string_value(value));
}

/* Takes the first of `texts`; an empty one past their end. */
static struct bytes next_text(struct bytes *texts)
{
    struct bytes text = {texts->data, strnlen(texts->data, texts->len)};
    size_t taken = text.len + (text.len < texts->len);
    *texts = (struct bytes){texts->data + taken, texts->len - taken};
    return text;
}

enum caller_text { CALLER_TRACE_ID = 1, CALLER_METADATA };

static struct bytes caller_from(const struct record_start *start, enum caller_text first)
{
    struct bytes texts = {start->caller, sizeof start->caller};
    for (unsigned i = 0; i < first; i++)
        next_text(&texts);
    return texts;
}

void record_note_request(struct record_start *start, const struct audit_request *request)
{
    memset(start, 0, sizeof *start);
    copy_text(start->request_id, sizeof start->request_id, request->request_id);
    copy_text(start->policy_hash, sizeof start->policy_hash, request->policy_hash);
    copy_text(start->language, sizeof start->language, request->language);
    copy_text(start->session_id, sizeof start->session_id, request->session_id);
    copy_text(start->tenant, sizeof start->tenant, request->tenant);
    note_caller(start, request);
    clock_stamp(start->timestamp);
    if (request->touched)
        note_touched(start, request->touched);
}

void record_note_code(struct record_start *start, struct bytes code)
{
    codec_sha256(start->code_sha256, code);
    start->code_length = text_count_chars(code.data, code.len);
}

json_t *record_touched(const struct audit_request *request)
{
    if (!request->touched)
        return NULL;
    json_t *paths = json_array();
    for (size_t i = 0, used = 0; i < request->touched->count && used < LIST_MAX; i++) {
        used += strlen(request->touched->items[i]) + sizeof "\"\"";
        json_array_append_new(paths, codec_json_string(request->touched->items[i]));
    }
    return paths;
}

/* Bounded by `size`, since a journal may be damaged. */
static json_t *text_or_null(const char *text, size_t size)
{
    return size && text[0] ? codec_json_text((struct bytes){text, strnlen(text, size)})
                           : json_null();
}

static json_t *field_or_null(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return value ? json_incref(value) : json_null();
}

static json_t *shortened(json_t *value, size_t max)
{
    if (json_string_length(value) <= max)
        return value;
    json_auto_t *whole = value;
    const char *text = json_string_value(whole);
    return json_sprintf("%.*s...", (int)(max - text_partial_tail(text, max)), text);
}

/* Jansson leaves DEL as it is. It can only be within a string. */
static int add_piece(const char *data, size_t len, void *context)
{
    struct buf *line = context;
    for (const char *del; (del = memchr(data, 0x7f, len)); data = del + 1) {
        buf_add(line, data, (size_t)(del - data));
        buf_add_text(line, "\\u007f");
        len -= (size_t)(del + 1 - data);
    }
    buf_add(line, data, len);
    return line->overflowed ? -1 : 0;
}

/* Takes a value's length as written out of `room`, if it fits. */
static bool spend(size_t *room, const json_t *value)
{
    AUTO_BUF text = buf_with_max(*room);
    if (json_dump_callback(value, add_piece, &text, DUMP_FLAGS) < 0 || text.len == *room)
        return false;
    *room -= text.len + 1;
    return true;
}

/* As much of a value as fits: whole entries of its lists are left out, and counted. */
static json_t *fitted(const json_t *value, size_t *room, size_t *omitted)
{
    const char *key;
    json_t *item;
    if (json_is_object(value)) {
        json_t *object = json_object();
        json_object_foreach((json_t *)value, key, item)
            json_object_set_new(object, key, fitted(item, room, omitted));
        return object;
    }
    if (!json_is_array(value))
        return spend(room, value) ? json_incref((json_t *)value) : (++*omitted, json_null());
    json_t *list = json_array();
    for (size_t i = 0; (item = json_array_get(value, i)); i++)
        if (spend(room, item))
            json_array_append(list, item);
    *omitted += json_array_size(value) - json_array_size(list);
    return list;
}

static json_t *fitted_or(const json_t *value, json_t *(*fallback)(void), size_t room,
                         size_t *omitted)
{
    return value ? fitted(value, &room, omitted) : fallback();
}

static json_t *count_or_null(const struct audit_outcome *outcome, uint64_t count)
{
    return outcome->result ? json_integer((json_int_t)count) : json_null();
}

static bool is_action(const struct record_start *start)
{
    static const char *const actions[] = {
        AUDIT_SESSION_END,     AUDIT_UPLOAD,   AUDIT_DOWNLOAD, AUDIT_MAKE_DIR,      AUDIT_MOVE,
        AUDIT_REMOVE,          AUDIT_ROLLBACK, AUDIT_FORWARD,  AUDIT_PROCESS_START, AUDIT_APPLY,
        AUDIT_DISCARD,         AUDIT_REVERT,   AUDIT_FORK,     AUDIT_SNAPSHOT,      AUDIT_RESTORE,
        AUDIT_DELETE_SNAPSHOT, AUDIT_PAUSE,    AUDIT_RESUME,
    };
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (strncmp(start->language, actions[i], sizeof start->language) == 0)
            return true;
    return false;
}

/* Metadata is never cut. It takes its room from the two lists. */
static size_t room_of_lists(const json_t *metadata)
{
    size_t room = 2 * LIST_MAX;
    if (json_object_size(metadata))
        spend(&room, metadata);
    return room / 2;
}

static json_t *describe_usage(const struct audit_outcome *outcome)
{
    if (!outcome->result)
        return json_null();
    json_t *usage = json_object();
    json_object_set_new_nocheck(usage, "cpu_ms", json_real((double)outcome->usage.cpu_us / 1000));
    json_object_set_new_nocheck(usage, "peak_memory_bytes",
                                json_integer((json_int_t)outcome->usage.peak_bytes));
    return usage;
}

/* No action is validated, so its paths have the room of a run's violations. */
static void add_action(json_t *record, const struct record_start *start, const json_t *touched,
                       const char *reason, size_t room, size_t *omitted)
{
    size_t unused = 0;
    json_t *paths = fitted_or(touched, json_array, room, &unused);
    *omitted += start->touched_count - json_array_size(paths);
    json_object_set_new_nocheck(record, "touched", paths);
    json_object_set_new_nocheck(record, "reason", shortened(codec_json_string(reason), REASON_MAX));
}

json_t *record_new(const struct record_start *start, const json_t *touched, json_t *metadata,
                   const struct audit_outcome *outcome)
{
    const json_t *result = outcome->result;
    json_t *status = result ? field_or_null(result, "status") : json_string("interrupted");
    bool rejected = json_is_string(status) && strcmp(json_string_value(status), "rejected") == 0;
    size_t omitted = 0, room = room_of_lists(metadata);
    struct bytes trace_id = caller_from(start, CALLER_TRACE_ID);
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"v", json_integer(RECORD_VERSION)},
        {"request_id", text_or_null(start->request_id, sizeof start->request_id)},
        {"timestamp", text_or_null(start->timestamp, sizeof start->timestamp)},
        {"tenant", text_or_null(start->tenant, sizeof start->tenant)},
        {"agent_id", text_or_null(start->caller, sizeof start->caller)},
        {"session_id", text_or_null(start->session_id, sizeof start->session_id)},
        {"language", text_or_null(start->language, sizeof start->language)},
        {"code_hash", text_or_null(start->code_sha256, CODE_HASH_LEN)},
        {"code_sha256", text_or_null(start->code_sha256, sizeof start->code_sha256)},
        {"code_length", json_integer((json_int_t)start->code_length)},
        {"status", status},
        {"allowed", json_boolean(!rejected)},
        {"exit_code", field_or_null(result, "exit_code")},
        {"signal", field_or_null(result, "signal")},
        {"limit", field_or_null(result, "limit")},
        {"duration_ms", field_or_null(json_object_get(result, "usage"), "wall_ms")},
        {"stdout_bytes", count_or_null(outcome, outcome->stdout_bytes)},
        {"stderr_bytes", count_or_null(outcome, outcome->stderr_bytes)},
        {"error", result ? shortened(field_or_null(result, "message"), MESSAGE_MAX)
                         : json_string("interrupted: the engine stopped before it could record "
                                       "how this run ended")},
        {"validator_violations",
         fitted_or(json_object_get(result, "violations"), json_array, room, &omitted)},
        {"denials", fitted_or(json_object_get(result, "denials"), json_array, room, &omitted)},
        {"network", fitted_or(outcome->network, json_null, NETWORK_MAX, &omitted)},
        {"policy_hash", text_or_null(start->policy_hash, sizeof start->policy_hash)},
        {"isolation", field_or_null(result, "isolation")},
        {"usage", describe_usage(outcome)},
        {"metadata", json_incref(metadata)},
        {"trace_id", text_or_null(trace_id.data, trace_id.len)},
    };
    json_t *record = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new_nocheck(record, fields[i].key, fields[i].value);
    if (is_action(start))
        add_action(record, start, touched, outcome->reason, room, &omitted);
    if (omitted)
        json_object_set_new_nocheck(record, "omitted", json_integer((json_int_t)omitted));
    return record;
}

/* Returns how many pairs had no room in the journal. */
static size_t recover_metadata(const struct record_start *start, json_t *metadata)
{
    struct bytes texts = caller_from(start, CALLER_METADATA), digits = next_text(&texts);
    size_t count = texts.len ? strtoul(digits.data, NULL, 10) : 0;
    for (struct bytes name; json_object_size(metadata) < count && (name = next_text(&texts)).len;)
        json_object_setn_new(metadata, name.data, name.len, codec_json_text(next_text(&texts)));
    return count > TAGS_PAIRS_MAX ? 0 : count - json_object_size(metadata);
}

json_t *record_new_interrupted(const struct record_start *start)
{
    json_auto_t *touched = json_array();
    const char *path = start->touched, *end = path + sizeof start->touched;
    for (size_t len; path < end && *path && json_array_size(touched) < start->touched_count;
         path += len + 1) {
        len = strnlen(path, (size_t)(end - path));
        json_array_append_new(touched, codec_json_text((struct bytes){path, len}));
    }
    json_auto_t *metadata = json_object();
    json_int_t lost = (json_int_t)recover_metadata(start, metadata);
    json_t *record = record_new(start, touched, metadata, &(struct audit_outcome){0});
    if (lost)
        json_object_set_new_nocheck(
            record, "omitted",
            json_integer(lost + json_integer_value(json_object_get(record, "omitted"))));
    return record;
}

void record_add_json(struct buf *line, const json_t *value)
{
    json_dump_callback(value, add_piece, line, DUMP_FLAGS);
}

void record_add_open(struct buf *line, const json_t *record)
{
    record_add_json(line, record);
    buf_truncate(line, line->len - 1);
}
