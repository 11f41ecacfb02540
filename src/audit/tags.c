#include "audit/tags.h"

#include "base/mem.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

json_t *tags_metadata(const struct tags *tags)
{
    json_t *pairs = json_object();
    if (tags->session_metadata)
        json_object_update(pairs, tags->session_metadata);
    if (tags->metadata)
        json_object_update(pairs, tags->metadata);
    return pairs;
}

static int check_pair(const char *name, size_t name_len, const json_t *value, struct err *err)
{
    if (!name_len || strlen(name) != name_len)
        return err_refuse(err, ERR_INVALID, "metadata: a name is empty, or holds a NUL");
    if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
        return err_refuse(err, ERR_INVALID,
                          "metadata: the value of '%.80s' must be a string without NULs", name);
    return 0;
}

static int refuse_size(const struct tags *tags, const char *what, int most, struct err *err)
{
    return err_refuse(err, ERR_INVALID, "metadata: it has more than %d %s%s", most, what,
                      json_object_size(tags->session_metadata) ? ", with its session's" : "");
}

int tags_check(const struct tags *tags, struct err *err)
{
    if (!tags->metadata)
        return 0;
    /* A huge one is not even copied. */
    json_auto_t *pairs =
        json_object_size(tags->metadata) > TAGS_PAIRS_MAX ? NULL : tags_metadata(tags);
    if (!pairs || json_object_size(pairs) > TAGS_PAIRS_MAX)
        return refuse_size(tags, "pairs", TAGS_PAIRS_MAX, err);
    size_t bytes = 0;
    for (void *at = json_object_iter(pairs); at; at = json_object_iter_next(pairs, at)) {
        const json_t *value = json_object_iter_value(at);
        bytes += json_object_iter_key_len(at) + json_string_length(value);
        if (bytes > TAGS_BYTES_MAX)
            return refuse_size(tags, "bytes of names and values", TAGS_BYTES_MAX, err);
        int rc = check_pair(json_object_iter_key(at), json_object_iter_key_len(at), value, err);
        if (rc < 0)
            return rc;
    }
    return 0;
}

struct tags tags_copy(const struct tags *tags)
{
    return (struct tags){tags_metadata(tags), .trace_id = mem_strdup(tags->trace_id)};
}

void tags_free(struct tags *tags)
{
    json_decref(tags->metadata);
    free((void *)tags->trace_id);
    *tags = (struct tags){0};
}

/* VERSION-TRACE-PARENT-FLAGS. A later version than 00 may have more after a further dash. */
bool tags_read_traceparent(const char *header, char trace_id[TAGS_TRACE_ID_SIZE])
{
    enum { VERSION, TRACE, PARENT, FLAGS, PARTS };
    static const size_t widths[PARTS] = {2, TAGS_TRACE_ID_SIZE - 1, 16, 2};
    const char *parts[PARTS], *at = header;
    for (int i = 0; i < PARTS; at += widths[i++]) {
        if (!at || (i > VERSION && *at++ != '-') || strspn(at, HEX_DIGITS) != widths[i])
            return false;
        parts[i] = at;
    }
    bool may_go_on = strncmp(parts[VERSION], "00", 2) != 0;
    if (strncmp(parts[VERSION], "ff", 2) == 0 || (*at && !(may_go_on && *at == '-')) ||
        strspn(parts[TRACE], "0") == widths[TRACE] || strspn(parts[PARENT], "0") == widths[PARENT])
        return false;
    memcpy(trace_id, parts[TRACE], widths[TRACE]);
    trace_id[widths[TRACE]] = '\0';
    return true;
}
