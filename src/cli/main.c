#include "base/log_relay.h"
#include "cli/commands.h"
#include "engine/engine.h"
#include "policy/spelling.h"
#include "sandbox/limits/cgroup_scope.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*function)(int argc, char **argv);
    const char *summary;
    bool seeks_scope; /* it can spare the time to ask systemd for a cgroup */
    bool serves;      /* many callers, whom a stalled standard error must not hold up */
} commands[] = {
    {"run", command_run, "run Python, shell or JavaScript code in a sandbox"},
    {"exec", command_exec, "run a program in a sandbox"},
    {"changes", command_changes, "list, diff, apply or discard what a reviewed run changed"},
    {"snapshots", command_snapshots, "list or delete snapshots and paused sessions"},
    {"check", command_check, "validate code without running it"},
    {"policy", command_policy, "print the policy in force"},
    {"serve", command_serve, "serve runs over HTTP", true, true},
    {"token", command_token, "make a token for a server's tenant"},
    {"mcp", command_mcp, "serve runs to an MCP host on standard input and output", true, true},
    {"audit", command_audit, "verify, query and summarise the audit log"},
    {"doctor", command_doctor, "show what holds on this host, and how to strengthen it", true},
    {"selftest", command_selftest, "probe the sandbox's walls with harmless canaries", true},
    {"setup", command_setup, "prepare this host"},
};

static void print_help(FILE *to)
{
    fputs("Usage: fumehood COMMAND [OPTIONS]\n\n"
          "Runs code that an AI agent wrote in a sandbox: without your files, your\n"
          "environment or the network, and with limits on time, memory and disk.\n\n"
          "Commands:\n",
          to);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(to, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help     show this text; after a command, that command's\n"
          "      --version  show the version\n\n"
          "Examples:\n"
          "  fumehood run -c 'print(6 * 7)'\n"
          "  fumehood run --work-dir data --timeout 2m analysis.py\n"
          "  fumehood exec --allow-host example.com -- curl https://example.com\n"
          "  fumehood doctor\n",
          to);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static int run_command(int argc, char **argv)
{
    const struct command *command = find_command(argv[0]);
    if (command)
        return command->function(argc, argv);
    struct spelling spelling = {.typed = argv[0]};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        spelling_offer(&spelling, commands[i].name);
    if (spelling_is_close(&spelling))
        err_log("unknown command '%s'; did you mean '%s'?", argv[0], spelling.nearest);
    else if (argv[0][0] == '-')
        err_log("the command comes before %s; see 'fumehood --help'", argv[0]);
    else
        err_log("unknown command '%s'; see 'fumehood --help'", argv[0]);
    return EXIT_OURS;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 1) {
        print_help(stderr);
        return EXIT_OURS;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("fumehood " FUMEHOOD_VERSION);
        return 0;
    }
    if (strcmp(argv[0], "help") == 0 && argc > 2 &&
        (strcmp(argv[1], "audit") == 0 || strcmp(argv[1], "changes") == 0))
        return run_command(3, (char *[]){argv[1], argv[2], "--help", NULL});
    if (strcmp(argv[0], "help") == 0 && argc > 1 && !asks_for_help(argv[1]))
        return run_command(2, (char *[]){argv[1], "--help", NULL});
    if (asks_for_help(argv[0])) {
        print_help(stdout);
        return 0;
    }
    return run_command(argc, argv);
}

/* Were one of these closed, the audit log could be opened in its place and get a run's output. */
static int fill_standard_streams(void)
{
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return -EBADF;
    return 0;
}

int main(int argc, char **argv)
{
    engine_helper_dispatch(argc, argv);
    if (fill_standard_streams() < 0 || codec_init() < 0) {
        err_log("cannot start: /dev/null or the kernel's random numbers are out of reach");
        return EXIT_OURS;
    }
    const struct command *command = argc > 1 ? find_command(argv[1]) : NULL;
    if (command && command->seeks_scope)
        cgroup_seek_scope(argv);
    signal(SIGPIPE, SIG_IGN);
    /* If our parent ignores this signal, so would we, and then no child could be waited for. */
    signal(SIGCHLD, SIG_DFL);

    if (command && command->serves)
        log_relay_begin();
    int status = dispatch(argc - 1, argv + 1);
    log_relay_end();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status != EXIT_OURS) {
        if (errno != EPIPE)
            err_log("cannot write to standard output: %s", strerror(errno));
        return EXIT_OURS;
    }
    return status;
}
