#include "cli/usage.h"

#include <stdio.h>
#include <string.h>

#define WIDTH 80
#define HELP_COLUMN 30

/* The cursor is at `indent` already. */
static void print_wrapped(const char *text, int indent)
{
    int column = indent;
    while (*text) {
        int len = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + len > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", len, text);
        text += len;
        if (text[0] == '\n' && text[1])
            column = printf("\n\n%*s", indent, "") - 2;
        text += *text != '\0';
    }
    putchar('\n');
}

static void print_flags(const struct flag *flag)
{
    for (; flag && flag->name; flag++) {
        int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        column += printf("--%s", flag->name);
        if (flag->value)
            column += printf(" %s", flag->value);
        if (column + 2 > HELP_COLUMN)
            printf("\n%*s", HELP_COLUMN, "");
        else
            printf("%*s", HELP_COLUMN - column, "");
        print_wrapped(flag->help, HELP_COLUMN);
    }
}

static void print_examples(const char *lines)
{
    printf("\nExamples:\n");
    while (*lines) {
        int len = (int)strcspn(lines, "\n");
        printf("  %.*s\n", len, lines);
        lines += len + (lines[len] == '\n');
    }
}

void usage_print(const struct usage *usage, const struct flag_group *groups)
{
    static const struct flag help[] = {{"help", 'h', .help = "show this text"}, {0}};
    printf("Usage: fumehood %s [OPTIONS]%s%s\n\n", usage->name, usage->operands ? " " : "",
           usage->operands ? usage->operands : "");
    print_wrapped(usage->about ? usage->about : "", 0);
    printf("\nOptions:\n");
    print_flags(help);
    print_flags(usage->flags);
    for (const struct flag_group *shared = groups; shared->flags; shared++) {
        if (!(usage->groups & shared->group))
            continue;
        if (shared->group == OPTIONS_POLICY)
            printf("\nPolicy options (later wins: profile, file, flags):\n");
        print_flags(shared->flags);
    }
    if (usage->examples)
        print_examples(usage->examples);
}
