#include "e2b/wire.h"

#include "base/text.h"
#include "http/head.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* More than a program could be started with. */
#define ITEMS_MAX 4096

int e2b_read_json(struct bytes text, json_t **out, struct err *err)
{
    json_error_t error = {0};
    *out =
        text.len ? json_loadb(text.data, text.len, JSON_REJECT_DUPLICATES, &error) : json_object();
    if (!*out && json_error_code(&error) == json_error_null_character)
        return err_refuse(err, ERR_INVALID, "a text in the request holds a NUL");
    if (!*out)
        return err_refuse(err, ERR_INVALID, "the request is not JSON, at byte %d", error.position);
    if (json_is_object(*out))
        return 0;
    json_decref(mem_take(out));
    return err_refuse(err, ERR_INVALID, "the request is not a JSON object");
}

ssize_t e2b_read_envelope(struct bytes input, size_t max, json_t **out, struct err *err)
{
    const unsigned char *head = (const unsigned char *)input.data;
    if (input.len < E2B_ENVELOPE_SIZE)
        return 0;
    size_t len = (size_t)head[1] << 24 | (size_t)head[2] << 16 | (size_t)head[3] << 8 | head[4];
    char size[TEXT_AMOUNT_SIZE];
    if (head[0])
        return err_refuse(err, ERR_INVALID, "a stream's messages must be JSON, and not compressed");
    if (len > max)
        return err_refuse(err, ERR_INVALID, "a stream's message may have %s", text_size(size, max));
    if (input.len - E2B_ENVELOPE_SIZE < len)
        return 0;
    int rc = e2b_read_json((struct bytes){input.data + E2B_ENVELOPE_SIZE, len}, out, err);
    return rc < 0 ? rc : (ssize_t)(E2B_ENVELOPE_SIZE + len);
}

int e2b_read_enveloped(struct bytes text, json_t **out, struct err *err)
{
    ssize_t used = e2b_read_envelope(text, UINT32_MAX, out, err);
    if (used < 0 || (used && (size_t)used == text.len))
        return used < 0 ? (int)used : 0;
    json_decref(used ? mem_take(out) : NULL);
    return err_refuse(err, ERR_INVALID, "the request must be one whole message");
}

const json_t *e2b_member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int refuse_member(const char *key, const char *wanted, struct err *err)
{
    return err_refuse(err, ERR_INVALID, "%s must be %s", key, wanted);
}

int e2b_read_text(const json_t *object, const char *key, const char **out, struct err *err)
{
    const json_t *value = e2b_member(object, key);
    if (value && !json_is_string(value))
        return refuse_member(key, "text", err);
    if (value)
        *out = json_string_value(value);
    return 0;
}

int e2b_read_switch(const json_t *object, const char *key, bool *out, struct err *err)
{
    const json_t *value = e2b_member(object, key);
    if (value && !json_is_boolean(value))
        return refuse_member(key, "true or false", err);
    if (value)
        *out = json_is_true(value);
    return 0;
}

int e2b_read_number(const json_t *object, const char *key, uint64_t max, uint64_t *out,
                    struct err *err)
{
    const json_t *value = e2b_member(object, key);
    double number = json_number_value(value);
    if (value && (!json_is_number(value) || number < 0 || number > (double)max ||
                  number != (double)(uint64_t)number))
        return err_refuse(err, ERR_INVALID, "%s must be a whole number from 0 to %" PRIu64, key,
                          max);
    if (value)
        *out = (uint64_t)number;
    return 0;
}

int e2b_read_list(const json_t *object, const char *key, struct strlist *into, struct err *err)
{
    const json_t *list = e2b_member(object, key);
    if (list && (!json_is_array(list) || json_array_size(list) > ITEMS_MAX))
        return refuse_member(key, "a list of up to 4096 texts", err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (!item)
            return refuse_member(key, "a list of texts", err);
        strlist_add(into, item);
    }
    return 0;
}

int e2b_read_variables(const json_t *object, const char *key, struct strlist *into, struct err *err)
{
    json_t *map = (json_t *)e2b_member(object, key), *value;
    if (map && (!json_is_object(map) || json_object_size(map) > ITEMS_MAX))
        return refuse_member(key, "a map of up to 4096 names to texts", err);
    const char *name;
    json_object_foreach(map, name, value)
    {
        if (!*name || strchr(name, '=') || !json_is_string(value))
            return err_refuse(err, ERR_INVALID, "%s: \"%.80s\" must be a name with a text", key,
                              name);
        strlist_push(into, mem_printf("%s=%s", name, json_string_value(value)));
    }
    return 0;
}

char *e2b_path(const char *given, struct err *err)
{
    if (strnlen(given, PATH_MAX) == PATH_MAX) {
        err_refuse(err, ERR_INVALID, "the path is too long");
        return NULL;
    }
    bool has_tilde = given[0] == '~' && (!given[1] || given[1] == '/');
    AUTO_FREE char *whole = mem_printf("%s/%s", *given == '/' ? "" : E2B_HOME, given + has_tilde);
    char *path = mem_alloc(strlen(whole) + 1), *end = path;
    for (char *rest = whole, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0 && end > path)
            *(end = strrchr(path, '/')) = '\0';
        else if (*part && strcmp(part, ".") != 0 && strcmp(part, "..") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    }
    if (end == path)
        memcpy(path, "/", sizeof "/");
    return path;
}

bool e2b_read_port(struct bytes digits, uint16_t *port)
{
    uint64_t number;
    if (!http_parse_number(digits, &number) || !number || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

bool e2b_read_host(const char *host, uint16_t *port, char id[CODEC_UUID_SIZE])
{
    const char *dash = host ? strchr(host, '-') : NULL;
    size_t len = CODEC_UUID_SIZE - 1;
    if (!dash || strspn(dash + 1, "0123456789abcdef-") != len || dash[1 + len] != '.' ||
        !e2b_read_port((struct bytes){host, (size_t)(dash - host)}, port))
        return false;
    snprintf(id, CODEC_UUID_SIZE, "%.*s", (int)len, dash + 1);
    return true;
}

int e2b_check_user(const char *authorization, const char *username, struct err *err)
{
    AUTO_BUF plain = buf_with_max(HTTP_HEAD_MAX);
    if (authorization && strncasecmp(authorization, "Basic ", 6) == 0 &&
        codec_add_unbase64(&plain, bytes_of(authorization + 6)) < 0)
        return err_refuse(err, ERR_INVALID, "the user's name is not base64");
    AUTO_FREE char *basic = mem_copy(buf_text(&plain), strcspn(buf_text(&plain), ":"));
    const char *const names[] = {basic, username ? username : ""};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (*names[i] && strcmp(names[i], E2B_USER) != 0)
            return err_refuse(err, ERR_INVALID,
                              "fumehood does not offer the user \"%.40s\": a sandbox has one, "
                              "\"" E2B_USER "\", and no root",
                              names[i]);
    return 0;
}

/* Clients escape each name and value, and then the pair. */
static char *unescape_twice(const char *text, size_t len)
{
    AUTO_FREE char *once = http_unescape((struct bytes){text, len}, true);
    return once ? http_unescape(bytes_of(once), false) : NULL;
}

int e2b_match_metadata(const char *filter, const json_t *metadata, bool *out, struct err *err)
{
    *out = true;
    while (*filter) {
        size_t len = strcspn(filter, "&"), name_len = strcspn(filter, "=&");
        AUTO_FREE char *name = unescape_twice(filter, name_len);
        AUTO_FREE char *value =
            name_len < len ? unescape_twice(filter + name_len + 1, len - name_len - 1) : NULL;
        if (!name || !value)
            return refuse_member("metadata", "pairs such as a=1&b=2", err);
        *out &= text_same(json_string_value(json_object_get(metadata, name)), value);
        filter += len + (filter[len] == '&');
    }
    return 0;
}

json_t *e2b_time(int64_t ms)
{
    static const int64_t last_ms = 253402300799999; /* of the year 9999 */
    ms = ms < 0 ? 0 : ms > last_ms ? last_ms : ms;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&(time_t){ms / 1000}, &parts));
    return json_sprintf("%s.%03dZ", text, (int)(ms % 1000));
}

bool e2b_read_time(const char *text, int64_t *ms)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return false;
    int fraction = 0;
    rest += *rest == '.';
    for (int worth = 100; *rest >= '0' && *rest <= '9'; worth /= 10)
        fraction += worth * (*rest++ - '0');
    if (!(rest = strptime(rest, "%z", &zone)) || *rest)
        return false;
    *ms = ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + fraction;
    return true;
}

char *e2b_shell_word(const char *text)
{
    char *word = mem_alloc(4 * strlen(text) + 3), *end = word;
    *end++ = '\'';
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    *end = '\'';
    return word;
}
