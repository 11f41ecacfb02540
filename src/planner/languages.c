#include "planner/languages.h"

#include "base/path.h"

#include <string.h>

static const struct language languages[] = {
    {"python", " python py python3 ", "py", LANGUAGE_PYTHON, {"python3"}},
    {"bash", " bash shell ", "sh", LANGUAGE_SHELL, {"bash"}},
    {"sh", " sh ", "sh", LANGUAGE_SHELL, {"sh"}},
    {"node", " node js javascript ", "js", LANGUAGE_OTHER, {"node"}},
    {"powershell", " powershell pwsh ps1 ", "ps1", LANGUAGE_OTHER, {"pwsh", "-NoProfile", "-File"}},
};

const struct language *language_find(const char *name, struct err *err)
{
    if (!name || strcmp(name, languages[0].name) == 0)
        return &languages[0];
    AUTO_FREE char *word = mem_printf(" %s ", name);
    for (size_t i = 0; !strchr(name, ' ') && i < COUNT_OF(languages); i++)
        if (strcasestr(languages[i].aliases, word))
            return &languages[i];
    err_refuse(err, ERR_INVALID, "unknown language %.40s; use python, bash, sh or node", name);
    return NULL;
}

void language_search_all(struct strlist *found)
{
    const char *const lists[] = {getenv("PATH"), SYSTEM_PATH};
    for (size_t i = 0; i < COUNT_OF(languages); i++) {
        for (size_t j = 0; languages[i].kind != LANGUAGE_PYTHON && j < COUNT_OF(lists); j++) {
            char *path = path_search(languages[i].command[0], lists[j]);
            if (path)
                strlist_push(found, path);
        }
    }
}

int language_locate(const struct language *language, char **outside, struct err *err)
{
    const char *name = language->command[0];
    AUTO_FREE char *system = path_search(name, SYSTEM_PATH);
    /* Of node there are often several, and the user's PATH says which is meant. */
    AUTO_FREE char *own =
        system && language->kind == LANGUAGE_SHELL ? NULL : path_search(name, getenv("PATH"));
    if (!system && !own)
        return err_refuse(err, ERR_INVALID, "the interpreter %s is not installed", name);
    AUTO_FREE char *real = realpath(own ? own : system, NULL);
    *outside =
        real && !path_within(real, "/usr") && !path_within(real, "/bin") ? mem_take(&real) : NULL;
    return 0;
}

/* A lone line may hold a CR that is meant; but not at its very end, or if it is all a comment. */
static bool has_cr_line_ends(struct bytes code)
{
    return code.len && !memchr(code.data, '\n', code.len - 1) &&
           (code.data[code.len - 1] == '\r' ||
            (code.data[0] == '#' && memchr(code.data, '\r', code.len)));
}

/* The first line says how the file was saved; a CR in an LF file is meant. */
static bool has_crlf_line_ends(struct bytes code)
{
    const char *line_end = code.len ? memchr(code.data, '\n', code.len) : NULL;
    return line_end && line_end != code.data && line_end[-1] == '\r';
}

struct bytes language_clean(const struct language *language, struct bytes code, struct buf *room)
{
    if (language->kind != LANGUAGE_SHELL)
        return code;
    if (code.len >= 3 && memcmp(code.data, "\xef\xbb\xbf", 3) == 0)
        code = (struct bytes){code.data + 3, code.len - 3};
    const char *line_end = has_cr_line_ends(code) ? "\r" : has_crlf_line_ends(code) ? "\r\n" : NULL;
    if (!line_end)
        return code;
    *room = buf_with_max(code.len);
    const char *at = code.data, *end = code.data + code.len;
    size_t len = strlen(line_end);
    for (const char *stop; (stop = memmem(at, (size_t)(end - at), line_end, len));
         at = stop + len) {
        buf_add(room, at, (size_t)(stop - at));
        buf_add_text(room, "\n");
    }
    buf_add(room, at, (size_t)(end - at));
    return buf_bytes(room);
}
