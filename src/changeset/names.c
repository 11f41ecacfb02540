#include "changeset/names.h"

#include "base/text.h"

#include <string.h>

void name_add_quoted(struct buf *into, const char *name)
{
    buf_add_text(into, "\"");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            buf_printf(into, "\\%03o", *at);
        else
            buf_add(into, at, 1);
    }
    buf_add_text(into, "\"");
}

json_t *name_to_json(const char *name)
{
    size_t len = strlen(name);
    if (name[0] != '"' && text_is_utf8(name, len))
        return json_stringn_nocheck(name, len);
    AUTO_BUF quoted = buf_with_max(4 * len + 2);
    name_add_quoted(&quoted, name);
    return json_string_nocheck(buf_text(&quoted));
}

json_t *names_to_json(const struct strlist *names)
{
    json_t *list = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(list, name_to_json(names->items[i]));
    return list;
}

char *name_from_json(const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text || strlen(text) != json_string_length(value))
        return NULL;
    AUTO_FREE char *name = mem_copy(text, strlen(text));
    if (*text++ != '"')
        return mem_take(&name);
    char *out = name;
    while (*text && *text != '"') {
        if (*text != '\\') {
            *out++ = *text++;
            continue;
        }
        if (strspn(text + 1, "01234567") < 3 ||
            !(*out++ = (char)((text[1] & 7) << 6 | (text[2] & 7) << 3 | (text[3] & 7))))
            return NULL;
        text += 4;
    }
    *out = '\0';
    return strcmp(text, "\"") == 0 ? mem_take(&name) : NULL;
}

bool names_from_json(const json_t *list, struct strlist *names)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        char *name = name_from_json(json_array_get(list, i));
        if (!name)
            return false;
        strlist_push(names, name);
    }
    return json_is_array(list);
}
