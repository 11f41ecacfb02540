/* What is found in a shell script, and who is told of it. */
#pragma once

#include "base/buf.h"

struct shell_word {
    char *text;    /* without its quotes; an expansion stays as it was written, cut short */
    size_t offset; /* in the script */
    bool quoted;
    bool expands;    /* it has a variable or a substitution */
    bool pattern;    /* it has an unquoted wildcard or brace */
    bool assignment; /* it starts with NAME= */
};

/* Borrowed for the call. Leading assignments and all redirections are left out. */
struct shell_command {
    const struct shell_word *words;
    size_t count;          /* at least 1 */
    const char *alongside; /* the first word of the command before a `|` or `&`, or NULL */
};

/* A substitution's commands come before the command that holds it. */
struct shell_visitor {
    void (*command)(void *context, const struct shell_command *command);
    /* Its body is the block that opens next. */
    void (*function)(void *context, const struct shell_word *name);
    /* A brace or a bracket opens around commands, or closes. */
    void (*block)(void *context, bool opens);
    void (*output_file)(void *context, const struct shell_word *path);
    /* The script can't be followed from here on. */
    void (*lost)(void *context, size_t offset, const char *reason);
    void *context;
};
