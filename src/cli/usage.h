/* How a subcommand is called, and the --help that says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* With the type of the field that each one sets. */
enum flag_type {
    FLAG_SWITCH,   /* bool */
    FLAG_TEXT,     /* const char *, borrowed from argv */
    FLAG_LIST,     /* struct strlist, which the subcommand frees; the flag may repeat */
    FLAG_COUNT,    /* uint64_t */
    FLAG_REAL,     /* double, finite and not negative */
    FLAG_SIZE,     /* uint64_t bytes, spelled as in a policy */
    FLAG_DURATION, /* uint64_t milliseconds, likewise */
};

struct flag {
    const char *name; /* without the dashes; NULL ends a table */
    char letter;      /* or 0 */
    enum flag_type type;
    size_t offset;     /* of its field */
    const char *value; /* its value's name in --help; FILE, DIR and PATH complete as paths */
    const char *help;  /* lower-case, with no full stop; it is wrapped for you */
};

enum option_group {
    OPTIONS_POLICY = 1 << 0, /* --profile, --policy, --set and the short forms */
    OPTIONS_SERVER = 1 << 1,
    OPTIONS_JSON = 1 << 2,
    OPTIONS_AGENT_ID = 1 << 3,
    OPTIONS_ACCESS = 1 << 4, /* --tty and --publish */
    OPTIONS_METADATA = 1 << 5,
};

struct usage {
    const char *name;     /* as typed after "fumehood", such as "audit query" */
    const char *operands; /* what follows "[OPTIONS]" in the synopsis; NULL refuses any operand */
    const char *about;    /* sentences, wrapped for you; "\n" starts a new paragraph */
    const char *examples; /* whole command lines, each ending in "\n" */
    unsigned groups;
    const struct flag *flags;  /* may be NULL */
    bool operand_ends_options; /* the first operand does what "--" does */
};

struct flag_group {
    enum option_group group;
    const struct flag *flags;
};

/* `groups` has all that subcommands share, and ends with NULL flags. */
void usage_print(const struct usage *usage, const struct flag_group *groups);
