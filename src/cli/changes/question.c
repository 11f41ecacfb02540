#include "cli/changes/question.h"

#include "cli/changes/asking.h"
#include "cli/changes/showing.h"
#include "cli/output.h"

#include <string.h>
#include <termios.h>
#include <unistd.h>

#define SUMMARY_LINES 30

static void print_commands(const struct backend *backend, const char *id)
{
    const char *server = backend_options(backend)->server;
    err_log("the changes are kept for review:");
    for (enum changeset_verb verb = CHANGES_DIFF; verb <= CHANGES_DISCARD; verb++)
        err_log("  fumehood changes %s %s%s%s", changeset_verb_names[verb], id,
                server ? " --server " : "", server ? server : "");
}

/* What was typed before the question was meant for the run, or was the terminal's answer to it.
 * Returns the verb; CHANGES_LIST stands for keeping them. */
static enum changeset_verb ask(void)
{
    static const struct {
        const char *word;
        enum changeset_verb verb;
    } answers[] = {{"apply", CHANGES_APPLY},
                   {"show", CHANGES_DIFF},
                   {"keep", CHANGES_LIST},
                   {"discard", CHANGES_DISCARD}};
    for (;;) {
        char line[64] = "";
        tcflush(STDIN_FILENO, TCIFLUSH);
        fputs("[a]pply, [s]how, [k]eep or [d]iscard? ", stderr);
        if (read(STDIN_FILENO, line, sizeof line - 1) <= 0) {
            fputc('\n', stderr);
            return CHANGES_LIST;
        }
        size_t len = strcspn(line, " \r\n");
        for (size_t i = 0; len && i < COUNT_OF(answers); i++)
            if (strncasecmp(line, answers[i].word, len) == 0)
                return answers[i].verb;
    }
}

static int converse(struct backend *backend, const char *id)
{
    int status = 0;
    for (enum changeset_verb verb; (verb = ask()) != CHANGES_LIST;) {
        json_auto_t *answer = NULL;
        struct err err;
        if (changes_ask(backend, &(struct changeset_task){verb, .id = id}, &answer, &err) < 0) {
            status = output_error(&err);
        } else if (verb == CHANGES_DIFF) {
            show_diff(answer);
        } else {
            show_done(verb, answer);
            return 0;
        }
    }
    print_commands(backend, id);
    return status;
}

int changes_conclude(struct backend *backend, const char *id, bool may_ask)
{
    json_auto_t *listing = NULL;
    struct err err;
    if (changes_ask(backend, &(struct changeset_task){CHANGES_LIST, .id = id}, &listing, &err) < 0)
        err_log("%s", err.text);
    show_changes(stderr, listing, SUMMARY_LINES);
    show_warnings(listing);
    if (may_ask && listing && tcgetpgrp(STDIN_FILENO) == getpgrp() && isatty(STDERR_FILENO))
        return converse(backend, id);
    print_commands(backend, id);
    return 0;
}
