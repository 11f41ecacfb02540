/* `fumehood changes`: picks the command and the change set. */
#include "base/member.h"
#include "base/path.h"
#include "changeset/names.h"
#include "cli/changes/asking.h"
#include "cli/changes/showing.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <string.h>
#include <unistd.h>

#define EXIT_CONFLICT 1

struct settings {
    bool all;
    bool ignored;
};

#define IGNORED_FLAG                                                                               \
    {                                                                                              \
        "ignored", 0, FLAG_SWITCH, offsetof(struct settings, ignored), NULL,                       \
            "include what git ignores"                                                             \
    }
static const struct flag choosing_flags[] = {IGNORED_FLAG, {0}};
static const struct flag list_flags[] = {
    {"all", 0, FLAG_SWITCH, offsetof(struct settings, all), NULL,
     "list the change sets of every folder instead"},
    IGNORED_FLAG,
    {0},
};

#define OPERANDS "[ID] [-- PATH...]"
#define WHICH                                                                                      \
    " ID defaults to the newest change set for the current folder; with --server, to the "         \
    "tenant's newest."
#define READS (OPTIONS_SERVER | OPTIONS_JSON)
#define WRITES (READS | OPTIONS_POLICY | OPTIONS_AGENT_ID)
#define RECORDED " The policy options only say which audit log records it."

static const struct {
    enum changeset_verb verb;
    const char *summary;
    struct usage usage;
} commands[] = {
    {CHANGES_LIST,
     "list the pending changes",
     {"changes list", OPERANDS, "Lists what a run under --review changed." WHICH,
      "fumehood changes list\nfumehood changes list --all\n", READS, list_flags}},
    {CHANGES_DIFF,
     "print them as a patch",
     {"changes diff", OPERANDS,
      "Prints the changes as `git apply` takes them. In a terminal they are coloured, escaped and "
      "paged, by PAGER or less." WHICH,
      "fumehood changes diff -- src\nfumehood changes diff > changes.patch\n", READS,
      choosing_flags}},
    {CHANGES_APPLY,
     "write them to the folder",
     {"changes apply", OPERANDS,
      "Writes the changes to the folder, or finishes an apply that was interrupted. If the host "
      "has changed one of the paths meanwhile, it writes nothing, and exits with 1." WHICH RECORDED,
      "fumehood changes apply\nfumehood changes apply -- src README.md\n", WRITES, choosing_flags}},
    {CHANGES_DISCARD,
     "drop them",
     {"changes discard", OPERANDS, "Drops the changes, those that git ignores too." WHICH RECORDED,
      "fumehood changes discard -- notes.txt\n", WRITES}},
    {CHANGES_REVERT,
     "take back an apply that was interrupted",
     {"changes revert", "[ID]",
      "Puts the folder back as it was before an apply that was interrupted. The changes are "
      "pending again." WHICH RECORDED,
      "fumehood changes revert\n", WRITES}},
};

static bool fits(const json_t *set, const char *here)
{
    AUTO_FREE char *folder = name_from_json(json_object_get(set, "folder"));
    return !here || (folder && path_within(here, folder));
}

/* `here` is NULL with a server. */
static int choose_newest(const json_t *sets, const char *here, const json_t **chosen,
                         struct err *err)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(sets); i++)
        if (fits(json_array_get(sets, i), here) && !count++)
            *chosen = json_array_get(sets, i);
    if (!count)
        return err_set(
            err, -ENOENT, "no changes are pending%s%s%s", here ? " for " : "", here ? here : "",
            json_array_size(sets) ? "; `fumehood changes list --all` shows those of other folders"
                                  : "");
    if (count > 1)
        err_log("using %s, the newest of %zu change sets; `fumehood changes list --all` shows them",
                member_text_or(*chosen, "change_set", ""), count);
    return 0;
}

/* Inside the set's folder a path counts from where the user is, as for git. */
static int find_set(struct backend *backend, struct changeset_task *order, struct strlist *paths,
                    json_t **listing, struct err *err)
{
    bool is_remote = backend_options(backend)->server;
    AUTO_FREE char *here = is_remote ? NULL : getcwd(NULL, 0);
    if (order->id && (!paths->count || !here))
        return 0;
    if (!is_remote && !here)
        return err_sys(err, "find the current folder");
    int rc = changes_ask(backend, &(struct changeset_task){CHANGES_SETS}, listing, err);
    const json_t *sets = json_object_get(*listing, "change_sets"), *set = NULL;
    if (rc < 0 || (!order->id && (rc = choose_newest(sets, here, &set, err)) < 0))
        return rc;
    for (size_t i = 0; order->id && i < json_array_size(sets); i++)
        if (member_is(json_array_get(sets, i), "change_set", order->id))
            set = json_array_get(sets, i);
    if (!order->id)
        order->id = member_text_or(set, "change_set", "");
    for (size_t i = 0; here && fits(set, here) && i < paths->count; i++) {
        AUTO_FREE char *given = paths->items[i];
        paths->items[i] = *given ? path_absolute(here, given) : mem_take(&given);
    }
    return 0;
}

static int show(enum changeset_verb verb, const json_t *answer)
{
    int status = verb == CHANGES_DIFF ? show_diff(answer) : 0;
    if (verb == CHANGES_SETS)
        show_sets(stdout, answer);
    if (verb == CHANGES_LIST)
        show_changes(stdout, answer, SIZE_MAX);
    if (verb >= CHANGES_APPLY)
        show_done(verb, answer);
    else
        show_warnings(answer);
    return status;
}

static int carry_out(const struct options *options, struct changeset_task order)
{
    AUTO_STRLIST paths = {0};
    for (size_t i = options->before_dashes; i < options->operands.count; i++)
        strlist_add(&paths, options->operands.items[i]);
    order.id = options->before_dashes ? options->operands.items[0] : NULL;
    order.paths = paths.count ? &paths : NULL;
    struct err err;
    AUTO_BACKEND backend = NULL;
    json_auto_t *sets = NULL;
    json_auto_t *answer = NULL;
    int rc = backend_open(options, &backend, &err);
    if (rc == 0 && order.verb != CHANGES_SETS)
        rc = find_set(backend, &order, &paths, &sets, &err);
    if (rc == 0)
        rc = changes_ask(backend, &order, &answer, &err);
    if (rc < 0) {
        int status = output_error(&err);
        return rc == -EBUSY ? EXIT_CONFLICT : status;
    }
    return options->json ? output_report(answer) : show(order.verb, answer);
}

static int run(enum changeset_verb verb, const struct usage *usage, int argc, char **argv)
{
    struct settings settings = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(usage, argc, argv, &options, &settings);
    if (status != OPTIONS_PARSED)
        return status;
    if (options.before_dashes > 1)
        return options_refuse(usage, "give one ID, and paths after '--'");
    if (settings.all && options.operands.count)
        return options_refuse(usage, "--all takes no ID or path");
    if (verb == CHANGES_REVERT && options.operands.count > options.before_dashes)
        return options_refuse(usage, "an apply is taken back whole, so give no path");
    /* As when a script's list of paths turns out to be empty. */
    if (strcmp(argv[argc - 1], "--") == 0 && options.operands.count == options.before_dashes)
        return options_refuse(usage, "no path follows '--'");
    return carry_out(&options, (struct changeset_task){settings.all ? CHANGES_SETS : verb,
                                                       .with_ignored = settings.ignored});
}

static int print_help(void)
{
    AUTO_BUF help = buf_with_max(4 * KIB);
    buf_add_text(&help, "Usage: fumehood changes COMMAND [OPTIONS] " OPERANDS "\n\n"
                        "Reviews what runs under --review changed.\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buf_printf(&help, "  %-9s%s\n", changeset_verb_names[commands[i].verb],
                   commands[i].summary);
    return output_bytes(buf_bytes(&help));
}

int command_changes(int argc, char **argv)
{
    static const struct usage usage = {.name = "changes"};
    if (argc < 2)
        return options_refuse(&usage, "name a command: list, diff, apply, discard or revert");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_help();
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], changeset_verb_names[commands[i].verb]) == 0)
            return run(commands[i].verb, &commands[i].usage, argc - 1, argv + 1);
    return options_refuse(&usage, "unknown command '%s': use list, diff, apply, discard or revert",
                          argv[1]);
}
