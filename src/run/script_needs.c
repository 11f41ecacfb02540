#include "run/script_needs.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* Longer code is not searched, since this may run on the loop. */
#define SEARCHED_MAX (64 * KIB)

static const char *const python_words[] = {
    "__file__", "__loader__", "__import__", "argv",  "co_filename", "_getframe",
    "modules",  "globals",    "vars(",      "exec(", "eval(",       NULL,
};

/* What is sourced can ask too. */
static const char *const shell_words[] = {"$0",     "${0",  "BASH_SOURCE", "BASH_ARGV0",
                                          "caller", "eval", "source ",     NULL};

/* Common modules that never look for the main script. Any other may, as Flask and dotenv do. */
static const char incurious[] =
    " __future__ asyncio base64 bisect collections contextlib copy csv ctypes dataclasses datetime "
    "decimal enum errno fcntl fnmatch fractions functools glob gzip hashlib heapq io itertools "
    "json math matplotlib mmap numpy operator os pandas pathlib pickle platform pprint random re "
    "resource scipy select shlex shutil signal socket sqlite3 stat statistics string struct "
    "subprocess sys tarfile tempfile textwrap threading time typing urllib uuid zipfile ";

static bool mentions(struct bytes code, const char *const *words)
{
    while (*words && !bytes_contain(code, *words))
        words++;
    return *words != NULL;
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static bool is_incurious(const char *module)
{
    int len = 0;
    while (isalnum((unsigned char)module[len]) || module[len] == '_')
        len++;
    AUTO_FREE char *word = mem_printf(" %.*s ", len, module);
    return strstr(incurious, word) != NULL;
}

static bool imports_only_incurious(const char *statement)
{
    if (strncmp(statement, "from ", 5) == 0)
        return !strstr(statement, "import") || is_incurious(skip_blanks(statement + 5));
    if (strncmp(statement, "import", 6) != 0 || isalpha((unsigned char)statement[6]))
        return true;
    for (const char *at = statement + 5; at; at = strchr(at + 1, ','))
        if (!is_incurious(skip_blanks(at + 1)))
            return false;
    return true;
}

static bool has_dot_command(const char *statement)
{
    return statement[0] == '.' && isblank((unsigned char)statement[1]);
}

bool script_needs_place(const struct language *language, struct bytes code)
{
    bool is_python = language->kind == LANGUAGE_PYTHON;
    if (language->kind == LANGUAGE_OTHER || code.len > SEARCHED_MAX ||
        mentions(code, is_python ? python_words : shell_words))
        return true;
    AUTO_FREE char *text = mem_copy(code.data, code.len);
    const char *ends = is_python ? "\r\n;:#" : "\n;&|({";
    for (char *rest = text, *statement; (statement = strsep(&rest, ends));) {
        const char *start = skip_blanks(statement);
        if (is_python && strncmp(start, "\xef\xbb\xbf", 3) == 0)
            start += 3;
        if (is_python ? !imports_only_incurious(start) : has_dot_command(start))
            return true;
    }
    return false;
}

bool script_needs_usual_name(const struct language *language, struct bytes code)
{
    /* A shell reads its script as it goes, so whatever a tool writes there would be run. */
    if (language->kind == LANGUAGE_SHELL || code.len > SEARCHED_MAX)
        return true;
    AUTO_FREE char *extension = mem_printf(".%s", language->extension);
    return mentions(code, (const char *const[]){extension, "main.", "main\"", "main'", NULL});
}

static bool names_installer(struct bytes text)
{
    static const char *const names[] = {"pip ", "pip\t", "pip3", "pip'", "pip\"", "pip.", NULL};
    return text.len > SEARCHED_MAX || (text.len && mentions(text, names));
}

bool script_needs_packages(struct bytes code, const struct strlist *args)
{
    for (size_t i = 0; i < args->count; i++)
        if (text_ends(args->items[i], "pip") || names_installer(bytes_of(args->items[i])))
            return true;
    return names_installer(code);
}
