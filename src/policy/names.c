#include "policy/names.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/spelling.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *refuse(struct err *err, const char *text, const char *what)
{
    err_set(err, -EINVAL, "'%.100s' is not %s", text, what);
    return NULL;
}

/* A name with a stray space or curly quote would match nothing, and a deny list would not say so.
 */
static char *checked(const char *text, const char *punctuation, const char *what, struct err *err)
{
    bool good = *text && *text != '.' && *text != '-' && !text_ends(text, ".");
    for (const char *at = text; *at; at++)
        good = good && (isalnum((unsigned char)*at) || strchr(punctuation, *at));
    return good ? mem_strdup(text) : refuse(err, text, what);
}

char *name_profile(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    static const char *const profiles[] = {"standard", "strict", "coding"};
    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        if (spelling_same(text, profiles[i]))
            return mem_strdup(profiles[i]);
    return refuse(err, text, "standard, strict or coding");
}

char *name_toolchain(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    static const char *const toolchains[] = {"cargo", "go", "java", "node"};
    for (size_t i = 0; i < COUNT_OF(toolchains); i++)
        if (spelling_same(text, toolchains[i]))
            return mem_strdup(toolchains[i]);
    return refuse(err, text, "cargo, go, java or node");
}

char *name_package_tool(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    static const char *const tools[] = {"cargo", "go", "maven", "npm", "pip", "uv"};
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (spelling_same(text, tools[i]))
            return mem_strdup(tools[i]);
    return refuse(err, text, "cargo, go, maven, npm, pip or uv");
}

char *name_home(void)
{
    const char *home = getenv("HOME");
    if (home && home[0] == '/')
        return mem_strdup(home);
    /* Not getpwuid(): a static binary can't safely load the host's name services. */
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return NULL;
    const struct passwd *entry;
    do
        entry = fgetpwent(file);
    while (entry && entry->pw_uid != geteuid());
    char *found = entry && entry->pw_dir[0] == '/' ? mem_strdup(entry->pw_dir) : NULL;
    fclose(file);
    return found;
}

char *name_path(const char *text, const char *base_dir, struct err *err)
{
    if (!*text)
        return refuse(err, text, "a path");
    if (text[0] == '~' && text[1] && text[1] != '/')
        return refuse(err, text, "supported: only ~/ is expanded, so write the folder out");
    AUTO_FREE char *home = text[0] == '~' ? name_home() : NULL;
    if (text[0] == '~' && !home)
        return refuse(err, text, "a path here, since HOME is not set");
    AUTO_FREE char *expanded = mem_printf("%s%s", home ? home : "", text + (home != NULL));
    AUTO_FREE char *base = NULL;
    if (expanded[0] != '/') {
        base = base_dir ? path_absolute(NULL, base_dir) : getcwd(NULL, 0);
        if (!base)
            return refuse(err, text, "a path here, since the current folder is gone");
    }
    AUTO_FREE char *path = path_absolute(base, expanded);
    /* Otherwise two paths could print, and so hash, alike. */
    if (!text_is_utf8(path, strlen(path)))
        return refuse(err, path, "UTF-8");
    return mem_take(&path);
}

char *name_program(const char *text, const char *base_dir, struct err *err)
{
    if (strchr(text, '/'))
        return name_path(text, base_dir, err);
    return checked(text, "_-.+[@", "the name or path of one program", err);
}

char *name_module(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    return checked(text, "_.", "a Python name, such as scipy.stats", err);
}

char *name_package(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    return checked(text, "_", "a top-level package, such as os", err);
}

char *name_call(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    return checked(text, "_", "a bare name, such as system for os.system()", err);
}

char *name_variable(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    /* What follows an = may be a secret. */
    if (strchr(text, '=')) {
        err_set(err, -EINVAL, "the name of a variable has no =; values belong in env");
        return NULL;
    }
    return checked(text, "_.-", "the name of a variable", err);
}

/* A pattern that matched nothing by a slip would leave a secret in plain sight. */
char *name_pattern(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    const char *pattern = text + (text[0] == '!');
    if (!pattern[strspn(pattern, " /")] || text[0] == '#' || strpbrk(text, "\r\n") ||
        text_starts(text, "\xef\xbb\xbf"))
        err_set(err, -EINVAL, "'%.100s' is not a pattern, such as .env or *.pem", text);
    else if (text_starts(pattern, "./") || text_starts(pattern, "../") ||
             text_starts(pattern, "~/"))
        err_set(err, -EINVAL,
                "'%.100s' would match nothing: a pattern counts from the top of each granted "
                "folder, as in /config/.env",
                text);
    else
        return mem_strdup(text);
    return NULL;
}

char *name_user(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    return checked(text, "_.-@$", "the name or number of a user", err);
}

char *name_sink(const char *text, const char *base_dir, struct err *err)
{
    /* Other YAML readers turn `off` into false before it gets here. */
    static const char *const words[][2] = {
        {"stdout", "stdout"},
        {"syslog", "syslog"},
        {"off", "off"},
        {"false", "off"},
        {"stderr"},
        {"none"},
        {"no"},
        {"on"},
        {"true"},
        {"yes"},
        {"-"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (spelling_same(text, words[i][0]))
            return words[i][1] ? mem_strdup(words[i][1])
                               : refuse(err, text, "stdout, syslog or off; begin a file with ./");
    return name_path(text, base_dir, err);
}
