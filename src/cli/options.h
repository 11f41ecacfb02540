/* The option parser of every subcommand. A subcommand states its own options
 * in a table, and names the shared groups that it takes:
 *
 *     struct mine { bool follow; uint64_t slow_ms; };
 *     static const struct flag flags[] = {
 *         {"follow", 'f', FLAG_SWITCH, offsetof(struct mine, follow), NULL, "wait for more"},
 *         {"slow", 0, FLAG_DURATION, offsetof(struct mine, slow_ms), "TIME", "(default 5s)"},
 *         {0},
 *     };
 *     static const struct usage usage = {.name = "audit alerts", .flags = flags, ...};
 *
 *     struct mine mine = {.slow_ms = 5000};
 *     AUTO_OPTIONS options = {0};
 *     int status = options_parse(&usage, argc, argv, &options, &mine);
 *     if (status != OPTIONS_PARSED)
 *         return status;
 *
 * The man page and the shell completions are made from what --help prints. */
#pragma once

#include "cli/exit_status.h"
#include "cli/usage.h"
#include "policy/policy.h"

struct options {
    const char *profile;
    const char *policy_file;
    struct strlist settings; /* KEY=VALUE, from --set and the short forms, in order */
    struct strlist secrets;  /* NAME@HOST; `settings` has them too */
    const char *server;
    const char *server_ca;
    const char *agent_id;
    struct strlist metadata; /* NAME=VALUE */
    bool json;
    bool tty;
    struct strlist publish;
    struct strlist operands;
    size_t before_dashes; /* how many of the operands stood before "--" */
};

#define AUTO_OPTIONS CLEANUP(options_free) struct options
#define OPTIONS_PARSED (-1)

/* argv[0] is skipped. Returns OPTIONS_PARSED, or the status to exit with, having printed the help
 * or what is wrong. `own` is the structure that the usage's flags point into. */
int options_parse(const struct usage *usage, int argc, char **argv, struct options *options,
                  void *own);
void options_free(struct options *options);
/* Prints what is wrong with a call, and where the help is. Returns EXIT_OURS. */
int options_refuse(const struct usage *usage, const char *format, ...) PRINTF_LIKE(2, 3);

/* What --metadata says, as a new object; NULL if it says nothing. */
json_t *options_metadata(const struct options *options);
/* What the policy options say; it borrows from them. */
struct policy_sources options_sources(const struct options *options);
/* The sealed policy that they make. */
int options_policy(const struct options *options, struct policy **out, struct err *err);
