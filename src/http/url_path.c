#include "http/url_path.h"

#include "base/text.h"
#include "http/parse.h"

#include <ctype.h>
#include <string.h>

/* No honest path is encoded more often. */
enum { DECODINGS_MAX = 4 };

/* What Unicode's compatibility forms turn into dots and slashes. */
static const char *const look_alikes[] = {
    "\u2024", "\u2025", "\u2026", "\ufe30", "\ufe52", "\ufe68", "\uff0e", "\uff0f", "\uff3c",
};

/* The byte that "%XX" at the start of `text` stands for, or -1. */
static int escaped_byte(const char *text, size_t len)
{
    if (len < 3 || text[0] != '%' || http_hex_value(text[1]) < 0 || http_hex_value(text[2]) < 0)
        return -1;
    return 16 * http_hex_value(text[1]) + http_hex_value(text[2]);
}

static bool is_among(int c, const char *marks)
{
    return c && c < 0x80 && (isalnum(c) || strchr(marks, c));
}

static bool spell(struct bytes path, struct buf *out)
{
    for (size_t i = 0; i < path.len; i++) {
        bool escaped = path.data[i] == '%';
        int c = escaped ? escaped_byte(path.data + i, path.len - i) : (unsigned char)path.data[i];
        if (c < 0 || path.data[i] == '#')
            return false;
        if (is_among(c, escaped ? "-._~" : "-._~/!$&'()*+,;=:@"))
            buf_add(out, &(char){(char)c}, 1);
        else
            buf_printf(out, "%%%02X", (unsigned)c);
        i += escaped ? 2 : 0;
    }
    return true;
}

/* In place. The path starts with a slash. */
static void resolve_segments(char *path)
{
    size_t len = 0;
    bool folder = false;
    for (const char *at = path; *at;) {
        size_t part = strcspn(++at, "/");
        folder = part <= 2 && strspn(at, ".") == part;
        if (folder && part == 2) {
            const char *slash = memrchr(path, '/', len);
            len = slash ? (size_t)(slash - path) : 0;
        } else if (!folder) {
            memmove(path + len, at - 1, part + 1);
            len += part + 1;
        }
        at += part;
    }
    if (folder)
        path[len++] = '/';
    path[len] = '\0';
}

char *url_path_normal(struct bytes path)
{
    AUTO_BUF spelled = buf_with_max(3 * path.len + 1);
    if (!path.len || path.data[0] != '/' || !spell(path, &spelled) || spelled.overflowed)
        return NULL;
    resolve_segments(spelled.data);
    return mem_strdup(spelled.data);
}

/* In place. Returns how many escapes it undid, or -1 at a control character or at "%uXXXX". */
static int decode(char *text)
{
    int count = 0;
    char *out = text;
    for (const char *at = text, *end = text + strlen(text); at < end; at++) {
        int c = escaped_byte(at, (size_t)(end - at));
        if ((c >= 0 && iscntrl(c)) || (strncasecmp(at, "%u", 2) == 0 && isxdigit((uint8_t)at[2])))
            return -1;
        *out++ = (char)(c < 0 ? *at : c);
        at += c < 0 ? 0 : 2;
        count += c >= 0;
    }
    *out = '\0';
    return count;
}

static bool decode_fully(char *text)
{
    int undone = 1;
    for (int i = 0; i <= DECODINGS_MAX && undone > 0; i++)
        undone = decode(text);
    for (size_t i = 0; i < COUNT_OF(look_alikes); i++)
        if (strstr(text, look_alikes[i]))
            return false;
    return undone == 0 && text_is_utf8(text, strlen(text));
}

/* In place. False at a segment of dots, which Windows also sees in ".. ". */
static bool drop_parameters(char *path)
{
    char *out = path;
    for (const char *at = path; *at;) {
        size_t name = strcspn(++at, "/\\;"), part = strcspn(at, "/\\");
        size_t stem = strcspn(at, "/\\;?#");
        if (strspn(at, ". +") == stem && memchr(at, '.', stem))
            return false;
        *out++ = '/';
        memmove(out, at, name);
        out += name;
        at += part;
    }
    *out = '\0';
    return true;
}

char *url_path_loosest(const char *normal)
{
    AUTO_FREE char *path = mem_strdup(normal);
    if (!decode_fully(path) || !drop_parameters(path))
        return NULL;
    path[strcspn(path, "?#")] = '\0';
    resolve_segments(path);
    return mem_take(&path);
}

bool url_path_matches(const char *pattern, const char *path)
{
    /* The last star met, and how far it has reached. It takes no slash, so no earlier one helps. */
    const char *star = NULL, *reached = NULL;
    while (strcmp(pattern, "*") != 0) {
        if (*pattern == '*') {
            star = pattern++;
            reached = path;
        } else if (*pattern == *path) {
            if (!*path)
                break;
            pattern++, path++;
        } else if (star && *reached && *reached != '/') {
            pattern = star + 1;
            path = ++reached;
        } else {
            return false;
        }
    }
    return true;
}
