#include "mcp/content.h"

#include "base/text.h"
#include "mcp/redraws.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define IMAGE_MAX (4 * MIB)
#define MARKER_ROOM 48
#define COMMAND_BYTES 200
#define FILES_NAMED 20
#define LISTING_DEPTHS 64
/* What a listing's entry takes as JSON, besides its path. */
#define ENTRY_ROOM 44

/* The kinds that models take. */
static const struct {
    const char *mime_type;
    const char *magic;
    size_t offset;
} images[] = {
    {"image/png", "\x89PNG\r\n"},
    {"image/jpeg", "\xff\xd8\xff"},
    {"image/gif", "GIF8"},
    {"image/webp", "WEBPVP8", 8},
};

static struct bytes field_bytes(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_string(value)
               ? (struct bytes){json_string_value(value), json_string_length(value)}
               : bytes_of("");
}

static json_t *make_result(struct bytes text, json_t *structured, bool is_error)
{
    return json_pack("{s[{ss so}] so* sb}", "content", "type", "text", "text",
                     codec_json_text(text), "structuredContent", structured, "isError", is_error);
}

json_t *mcp_content_failure(const char *text)
{
    return make_result(bytes_of(text), NULL, true);
}

json_t *mcp_content_text(const char *text, json_t *structured)
{
    return make_result(bytes_of(text), structured, false);
}

static void start_line(struct buf *text)
{
    if (text->len && text->data[text->len - 1] != '\n')
        buf_add_text(text, "\n");
}

static void add_line(struct buf *text, struct bytes line)
{
    if (line.len)
        start_line(text);
    buf_add(text, line.data, line.len);
}

void mcp_content_add_note(json_t *result, const char *note)
{
    json_t *block = json_array_get(json_object_get(result, "content"), 0);
    AUTO_BUF text = buf_with_max(GIB);
    add_line(&text, field_bytes(block, "text"));
    start_line(&text);
    buf_printf(&text, "[%s]", note);
    json_object_set_new(block, "text", codec_json_text(buf_bytes(&text)));
}

static void add_image(json_t *result, const char *mime_type, json_t *base64)
{
    json_array_append_new(
        json_object_get(result, "content"),
        json_pack("{ss ss so}", "type", "image", "mimeType", mime_type, "data", base64));
}

/* Keeps the head and the tail, in whole characters. Returns whether it cut. */
static bool cut_field(json_t *object, const char *key, size_t max)
{
    struct bytes text = field_bytes(object, key);
    if (text.len <= max)
        return false;
    size_t half = max > MARKER_ROOM ? (max - MARKER_ROOM) / 2 : 0;
    size_t head = half - text_partial_tail(text.data, half), tail = text.len - half;
    while (tail < text.len && ((unsigned char)text.data[tail] & 0xc0) == 0x80)
        tail++;
    AUTO_BUF kept = buf_with_max(max + MARKER_ROOM);
    buf_add(&kept, text.data, head);
    buf_printf(&kept, "\n[... %zu bytes truncated ...]\n", tail - head);
    buf_add(&kept, text.data + tail, text.len - tail);
    json_object_set_new(object, key, codec_json_text(buf_bytes(&kept)));
    return true;
}

/* Keeps the first entries, as many as take up `max` bytes. Returns whether it cut. */
static bool cut_list(json_t *object, const char *key, size_t max)
{
    json_t *whole = json_object_get(object, key), *kept = json_array(), *item;
    AUTO_BUF text = buf_with_max(max);
    for (size_t i = 0; (item = json_array_get(whole, i)) && codec_add_json(&text, item) == 0; i++)
        json_array_append(kept, item);
    json_object_set_new(object, key, kept);
    return text.overflowed;
}

/* The code chose these bytes, and a client drops a whole reply for one bad image. */
static bool is_image(const json_t *output)
{
    struct bytes data = field_bytes(output, "data");
    AUTO_BUF decoded = buf_with_max(data.len);
    for (size_t i = 0; i < COUNT_OF(images); i++)
        if (bytes_equal(field_bytes(output, "mime_type"), images[i].mime_type))
            return data.len && !memchr(data.data, '\n', data.len) &&
                   !memchr(data.data, '\r', data.len) && codec_add_unbase64(&decoded, data) == 0;
    return false;
}

/* `outputs` becomes the types of all, and one entry with the text of those that are plain text. */
static json_t *gather_outputs(json_t *structured)
{
    json_t *kept = json_array(), *output;
    AUTO_BUF shown = buf_with_max(GIB);
    for (size_t i = 0; (output = json_array_get(json_object_get(structured, "outputs"), i)); i++) {
        if (bytes_equal(field_bytes(output, "mime_type"), "text/plain")) {
            add_line(&shown, field_bytes(output, "data"));
            continue;
        }
        json_t *type = json_pack("{sO?}", "mime_type", json_object_get(output, "mime_type"));
        cut_field(type, "mime_type", 2 * MARKER_ROOM);
        json_array_append_new(kept, type);
    }
    if (shown.len)
        json_array_append_new(kept, json_pack("{ss so}", "mime_type", "text/plain", "data",
                                              codec_json_text(buf_bytes(&shown))));
    json_object_set_new(structured, "outputs", kept);
    return shown.len ? json_array_get(kept, json_array_size(kept) - 1) : NULL;
}

static void settle_field(json_t *object, const char *key)
{
    struct bytes text = field_bytes(object, key);
    if (!redraws_found(text))
        return;
    AUTO_BUF settled = buf_with_max(text.len);
    redraws_add_last_state(&settled, text);
    json_object_set_new(object, key, codec_json_text(buf_bytes(&settled)));
}

/* Short parts stay whole, and the long ones share what is left. */
static bool cut_streams(json_t *structured, json_t *shown, size_t room)
{
    const struct {
        json_t *object;
        const char *key;
    } parts[] = {{structured, "stdout"}, {structured, "stderr"}, {shown, "data"}};
    settle_field(structured, "stdout");
    settle_field(structured, "stderr");
    size_t share = room / COUNT_OF(parts);
    for (size_t round = 1; round < COUNT_OF(parts); round++) {
        size_t left = room, long_parts = 0;
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            size_t len = field_bytes(parts[i].object, parts[i].key).len;
            long_parts += len > share;
            left -= len > share ? 0 : len;
        }
        share = long_parts ? left / long_parts : share;
    }
    bool cut = false;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        cut |= cut_field(parts[i].object, parts[i].key, share);
    return cut;
}

/* A plain failure speaks for itself in its output; `message` is for what the sandbox did. What it
 * says of an undoing is given whole, since a part could promise too much. */
static void add_verdict(struct buf *notes, const json_t *result, struct bytes whole_message,
                        const char *lost)
{
    struct bytes status = field_bytes(result, "status");
    const json_t *exit_code = json_object_get(result, "exit_code");
    const json_t *signal = json_object_get(result, "signal");
    bool plain = bytes_equal(status, "ok") || bytes_equal(status, "error");
    if (bytes_equal(status, "error"))
        buf_printf(notes, "[%s %" JSON_INTEGER_FORMAT "]",
                   json_is_integer(signal) ? "killed by signal" : "exit code",
                   json_integer_value(json_is_integer(signal) ? signal : exit_code));
    if (json_is_true(json_object_get(result, "rolled_back")) ||
        (plain && bytes_contain(whole_message, "could not be undone")))
        add_line(notes, whole_message);
    else if (!plain || json_array_size(json_object_get(result, "denials")))
        add_line(notes, field_bytes(result, "message"));
    if (json_is_true(json_object_get(result, "state_lost")))
        add_line(notes, bytes_of(lost));
}

static void add_streams(struct buf *text, const json_t *structured, const json_t *shown,
                        struct bytes notes)
{
    add_line(text, field_bytes(structured, "stdout"));
    add_line(text, field_bytes(shown, "data"));
    add_line(text, bytes_of(field_bytes(structured, "stderr").len ? "[stderr]" : ""));
    add_line(text, field_bytes(structured, "stderr"));
    add_line(text, notes);
}

static bool was_stopped(const json_t *result)
{
    json_int_t signal = json_integer_value(json_object_get(result, "signal"));
    return signal == SIGTERM || signal == SIGKILL || signal == SIGINT;
}

/* Each of `items` is a path, or has one. */
static void add_paths(struct buf *notes, const char *label, const json_t *items)
{
    size_t count = json_array_size(items);
    if (!count)
        return;
    start_line(notes);
    buf_printf(notes, "[%s: ", label);
    for (size_t i = 0; i < count && i < FILES_NAMED; i++) {
        const json_t *item = json_array_get(items, i);
        buf_printf(notes, "%s%s", i ? ", " : "",
                   json_is_string(item) ? json_string_value(item) : field_bytes(item, "path").data);
    }
    buf_add_text(notes, count > FILES_NAMED ? ", ...]" : "]");
}

json_t *mcp_content_process(const char *id, const json_t *output, const json_t *result,
                            size_t max_bytes)
{
    json_t *structured = json_copy((json_t *)output);
    json_object_del(structured, "stdout_offset");
    json_object_del(structured, "stderr_offset");
    json_object_set_new(structured, "process", codec_json_string(id));
    static const char *const ending[] = {"status", "exit_code", "signal", "message"};
    for (size_t i = 0; result && i < COUNT_OF(ending); i++)
        json_object_set(structured, ending[i], json_object_get(result, ending[i]));
    cut_field(structured, "message", max_bytes / 8);

    AUTO_BUF notes = buf_with_max(max_bytes - MCP_LABELS_ROOM);
    json_int_t dropped = json_integer_value(json_object_get(output, "dropped"));
    if (dropped)
        buf_printf(&notes, "[%" JSON_INTEGER_FORMAT " earlier bytes were dropped]\n", dropped);
    buf_printf(&notes, "[process %s %s]", id, result ? "has ended" : "is running");
    add_line(&notes, field_bytes(structured, "message"));
    json_object_set_new(structured, "truncated",
                        json_boolean(cut_streams(structured, NULL, notes.max - notes.len)));
    AUTO_BUF text = buf_with_max(2 * max_bytes);
    add_streams(&text, structured, NULL, buf_bytes(&notes));
    /* A process that somebody has stopped is no failure. */
    return make_result(
        buf_bytes(&text), structured,
        result && !bytes_equal(field_bytes(result, "status"), "ok") &&
            !(bytes_equal(field_bytes(result, "status"), "error") && was_stopped(result)));
}

json_t *mcp_content_processes(const json_t *list, size_t max_bytes)
{
    json_t *structured = json_deep_copy(list), *process;
    const json_t *processes = json_object_get(structured, "processes");
    AUTO_BUF text = buf_with_max(max_bytes);
    for (size_t i = 0; (process = json_array_get(processes, i)); i++) {
        cut_field(process, "command", COMMAND_BYTES);
        struct bytes command = field_bytes(process, "command");
        start_line(&text);
        buf_printf(&text, "%s %s ", field_bytes(process, "process_id").data,
                   json_is_true(json_object_get(process, "running")) ? "running" : "ended");
        text_add_escaped(&text, command.data, command.len);
    }
    return mcp_content_text(text.len ? text.data : "no process has been started", structured);
}

json_t *mcp_content_run(const json_t *result, bool in_shell, size_t max_bytes)
{
    json_t *structured = json_copy((json_t *)result), *shown = gather_outputs(structured), *output;
    bool cut = cut_field(structured, "message", max_bytes / 8);
    cut |= cut_list(structured, "violations", max_bytes / 16);
    cut |= cut_list(structured, "files", max_bytes / 16);
    cut |= cut_list(structured, "links", max_bytes / 32);
    cut |= cut_list(structured, "deleted", max_bytes / 32);
    cut |= cut_list(structured, "denials", max_bytes / 4);
    json_object_del(structured, "session_id"); /* the handle stands for it */

    AUTO_BUF notes = buf_with_max(max_bytes - MCP_LABELS_ROOM);
    add_verdict(
        &notes, structured, field_bytes(result, "message"),
        in_shell ? "[the shell has ended; a new one starts in the workspace, without its variables]"
                 : "[the session's variables are lost]");
    if (json_object_get(result, "session_id")) {
        add_paths(&notes, "files written", json_object_get(structured, "files"));
        add_paths(&notes, "deleted", json_object_get(structured, "deleted"));
    }
    if (!json_object_get(result, "session_id") && field_bytes(result, "change_set").len)
        buf_printf(&notes, "its changes wait for review, as change_set %s\n",
                   field_bytes(result, "change_set").data);
    if (cut_streams(structured, shown, notes.max - notes.len) || cut)
        json_object_set_new(structured, "truncated", json_true());

    AUTO_BUF text = buf_with_max(2 * max_bytes);
    add_streams(&text, structured, shown, buf_bytes(&notes));
    json_t *made = make_result(text.len ? buf_bytes(&text) : bytes_of("[nothing was printed]"),
                               structured, !bytes_equal(field_bytes(result, "status"), "ok"));
    for (size_t i = 0; (output = json_array_get(json_object_get(result, "outputs"), i)); i++)
        if (is_image(output))
            add_image(made, field_bytes(output, "mime_type").data,
                      json_incref(json_object_get(output, "data")));
    return made;
}

static size_t depth_of(const json_t *file)
{
    size_t depth = 0;
    for (const char *at = field_bytes(file, "path").data; (at = strchr(at, '/')); at++)
        depth++;
    return depth < LISTING_DEPTHS ? depth : LISTING_DEPTHS - 1;
}

/* Drops the deepest levels that don't fit, so that a large project still shows its outline.
 * Returns whether it cut. */
static bool cut_levels(json_t *listing, size_t max)
{
    json_t *whole = json_object_get(listing, "files"), *kept = json_array(), *file;
    size_t sizes[LISTING_DEPTHS] = {0}, depths = 0;
    for (size_t i = 0; (file = json_array_get(whole, i)); i++)
        sizes[depth_of(file)] += field_bytes(file, "path").len + ENTRY_ROOM;
    for (size_t sum = 0; depths < LISTING_DEPTHS && (!sum || sum + sizes[depths] <= max);)
        sum += sizes[depths++];
    for (size_t i = 0; (file = json_array_get(whole, i)); i++)
        if (depth_of(file) < depths)
            json_array_append(kept, file);
    bool cut = json_array_size(kept) < json_array_size(whole);
    json_object_set_new(listing, "files", kept);
    return cut_list(listing, "files", max) || cut;
}

json_t *mcp_content_listing(const json_t *listing, size_t max_bytes)
{
    json_t *structured = json_copy((json_t *)listing), *file;
    cut_list(structured, "left_out", max_bytes / 16);
    if (cut_levels(structured, max_bytes - max_bytes / 16 - MCP_LABELS_ROOM))
        json_object_set_new(structured, "truncated", json_true());
    AUTO_BUF text = buf_with_max(2 * max_bytes);
    for (size_t i = 0; (file = json_array_get(json_object_get(structured, "files"), i)); i++) {
        struct bytes type = field_bytes(file, "type");
        buf_printf(&text, "%s (", field_bytes(file, "path").data);
        if (bytes_equal(type, "file"))
            buf_printf(&text, "%" JSON_INTEGER_FORMAT " bytes)\n",
                       json_integer_value(json_object_get(file, "size")));
        else
            buf_printf(&text, "%s)\n", type.data);
    }
    if (json_is_true(json_object_get(structured, "truncated")))
        buf_add_text(&text, "[there is more; list a folder further down]");
    add_paths(&text, "left out, unless you name them", json_object_get(structured, "left_out"));
    return mcp_content_text(text.len ? text.data : "[the folder is empty]", structured);
}

json_t *mcp_content_matches(const json_t *found)
{
    AUTO_BUF text = buf_with_max(GIB);
    const json_t *match;
    for (size_t i = 0; (match = json_array_get(json_object_get(found, "matches"), i)); i++)
        buf_printf(&text, "%s:%" JSON_INTEGER_FORMAT ":%s\n", field_bytes(match, "path").data,
                   json_integer_value(json_object_get(match, "line")),
                   field_bytes(match, "text").data);
    json_t *result =
        mcp_content_text(text.len ? text.data : "[no line matches]", json_copy((json_t *)found));
    json_int_t unread = json_integer_value(json_object_get(found, "unread"));
    AUTO_FREE char *note =
        mem_printf("files that were too large or could not be read: %" JSON_INTEGER_FORMAT, unread);
    if (unread)
        mcp_content_add_note(result, note);
    if (json_is_true(json_object_get(found, "truncated")))
        mcp_content_add_note(result, "the search stopped early; narrow it with `path` or `glob`");
    return result;
}

static int read_part(int fd, uint64_t offset, size_t len, struct buf *into)
{
    ssize_t got = pread(fd, buf_reserve(into, len), len, (off_t)offset);
    buf_commit(into, got < 0 ? 0 : (size_t)got);
    return got < 0 ? -errno : 0;
}

static const char *image_type(int fd)
{
    char head[16] = {0};
    if (pread(fd, head, sizeof head, 0) != sizeof head)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(images); i++)
        if (memcmp(head + images[i].offset, images[i].magic, strlen(images[i].magic)) == 0)
            return images[i].mime_type;
    return NULL;
}

/* Text if it is text; otherwise base64, of as much as then fits. `part` is cut to what is used. */
static json_t *describe_part(struct buf *part, bool is_last, json_t *structured)
{
    size_t len = part->len - (is_last ? 0 : text_partial_tail(part->data, part->len));
    bool is_text = text_is_utf8(part->data, len) && !memchr(part->data, '\0', len);
    buf_truncate(part, is_text ? len : part->max / 4 * 3);
    json_object_set_new(structured, "content",
                        (is_text ? codec_json_text : codec_json_base64)(buf_bytes(part)));
    json_object_set_new(structured, "base64", json_boolean(!is_text));
    struct bytes content = field_bytes(structured, "content");
    json_t *result =
        make_result(content.len ? content : bytes_of("[no content]"), structured, false);
    if (!is_text)
        mcp_content_add_note(result, "the file is not text; this is its base64");
    return result;
}

json_t *mcp_content_file(int fd, const char *path, uint64_t size, uint64_t offset, size_t max_bytes)
{
    const char *mime_type = offset || size > IMAGE_MAX ? NULL : image_type(fd);
    AUTO_BUF part = buf_with_max(mime_type ? size : max_bytes - MCP_LABELS_ROOM);
    uint64_t left = offset < size ? size - offset : 0;
    int rc = read_part(fd, left ? offset : 0, left < part.max ? left : part.max, &part);
    if (rc < 0)
        return mcp_content_failure(strerror(-rc));
    json_t *structured = json_pack("{ss sI}", "path", path, "size", (json_int_t)size);
    if (mime_type) {
        json_object_set_new(structured, "mime_type", json_string(mime_type));
        json_t *result = mcp_content_text(path, structured);
        add_image(result, mime_type, codec_json_base64(buf_bytes(&part)));
        return result;
    }
    json_t *result = describe_part(&part, part.len == left, structured);
    if (part.len < left) {
        uint64_t next = offset + part.len;
        AUTO_FREE char *note =
            mem_printf("the file has %" PRIu64 " bytes; read on from offset %" PRIu64, size, next);
        json_object_set_new(structured, "next_offset", json_integer((json_int_t)next));
        mcp_content_add_note(result, note);
    }
    return result;
}
