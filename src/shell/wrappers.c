#include "shell/wrappers.h"

#include "base/path.h"
#include "base/text.h"

#include <string.h>

enum { LONG_OPTIONS_MAX = 6 };

/* Short options are letters, which may be run together. getopt() has global state. */
static const struct wrapper {
    const char *name;
    const char *valued; /* take the rest of their word, or else the next word */
    const char *long_valued[LONG_OPTIONS_MAX];
    const char *optional; /* take the rest of their word, if there is any */
    const char *queries;  /* with one of these it runs nothing */
    const char *opaque;   /* take the command in a syntax of their own */
    bool assigns;         /* NAME=VALUE may come before the command */
    size_t operands;      /* between the options and the command */
} wrappers[] = {
    {"builtin"},
    {"busybox"},
    {"chroot", .long_valued = {"groups", "userspec"}, .operands = 1},
    {"command", .queries = "vV"},
    {"doas", "u", .queries = "C"},
    {"env", "uC", {"unset", "chdir"}, .opaque = "S", .assigns = true},
    {"exec", "a"},
    {"ionice", "cn", {"class", "classdata"}, .queries = "pPu"},
    {"nice", "n", {"adjustment"}},
    {"nohup"},
    {"setsid"},
    {"stdbuf", "ioe", {"input", "output", "error"}},
    {"sudo",
     "ughpCD",
     {"user", "group", "host", "prompt", "chdir"},
     .queries = "l",
     .assigns = true},
    {"taskset", .queries = "p", .operands = 1},
    {"time", "fo", {"format", "output"}},
    {"timeout", "ks", {"kill-after", "signal"}, .operands = 1},
    {"xargs", "adEILnPs", {"arg-file", "delimiter", "max-args", "max-procs", "max-chars"}, "eil"},
};

enum option { OPTION_PLAIN, OPTION_TAKES_NEXT, OPTION_QUERY, OPTION_OPAQUE };

static bool has_letter(const char *letters, char letter)
{
    return letters && strchr(letters, letter);
}

static enum option judge_option(const struct wrapper *wrapper, const char *text)
{
    if (text_starts(text, "--")) {
        for (size_t i = 0; i < LONG_OPTIONS_MAX && wrapper->long_valued[i]; i++)
            if (!strcmp(text + 2, wrapper->long_valued[i]))
                return OPTION_TAKES_NEXT;
        return OPTION_PLAIN;
    }
    for (text++; *text && !has_letter(wrapper->optional, *text); text++) {
        if (has_letter(wrapper->queries, *text))
            return OPTION_QUERY;
        if (has_letter(wrapper->opaque, *text))
            return OPTION_OPAQUE;
        if (has_letter(wrapper->valued, *text))
            return text[1] ? OPTION_PLAIN : OPTION_TAKES_NEXT;
    }
    return OPTION_PLAIN;
}

/* The wrapper reads it, not the shell, so it may be in quotes. */
static bool is_assignment(const char *text)
{
    return text[strcspn(text, "=$`")] == '=';
}

static size_t skip_arguments(const struct wrapper *wrapper, const struct shell_word *words,
                             size_t count)
{
    size_t at = 1;
    for (; at < count; at++) {
        const char *text = words[at].text;
        if (text[0] != '-' && !(wrapper->assigns && is_assignment(text)))
            break;
        enum option option = text[0] == '-' ? judge_option(wrapper, text) : OPTION_PLAIN;
        if (option == OPTION_QUERY)
            return count;
        if (option == OPTION_OPAQUE)
            return SHELL_WRAPPED_UNKNOWN;
        at += option == OPTION_TAKES_NEXT;
    }
    at += wrapper->operands;
    return at < count ? at : count;
}

size_t shell_find_wrapped(const struct shell_word *words, size_t count)
{
    const char *name = path_name(words[0].text);
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (!strcmp(wrappers[i].name, name))
            return skip_arguments(&wrappers[i], words, count);
    return count;
}
