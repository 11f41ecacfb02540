#include "shell/validator.h"

#include "base/path.h"
#include "base/text.h"
#include "shell/grammar.h"
#include "shell/harm.h"
#include "shell/wrappers.h"

#include <string.h>

enum { FINDINGS_MAX = 100, SHOWN_MAX = 80, NESTING_MAX = 8 };

#define SCRIPT_MAX MIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct finding {
    size_t offset;
    char *text;
};

struct review {
    const struct policy *policy;
    struct bytes script;
    struct shell_visitor visitor;
    json_t *functions;  /* a set of names */
    char *defining;     /* the function whose body this is, or NULL */
    size_t open_blocks; /* of that body */
    unsigned nesting;
    struct finding findings[FINDINGS_MAX]; /* in source order */
    size_t count;
    size_t left_out;
};

static const char builtins[] =
    " . : [ alias bg bind break builtin caller cd command compgen complete compopt continue declare"
    " dirs disown echo enable eval exec exit export false fc fg getopts hash help history jobs kill"
    " let local logout mapfile popd printf pushd pwd read readarray readonly return set shift shopt"
    " source suspend test times trap true type typeset ulimit umask unalias unset wait ";

static bool has_word(const char *spaced_list, const char *word)
{
    size_t len = strlen(word);
    if (!len || strchr(word, ' '))
        return false;
    for (const char *at = spaced_list; (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[len] == ' ')
            return true;
    return false;
}

/* Inside a sandbox `python` and `python3` are one program, and so are `pip` and `pip3`. */
static const char *plain_name(const char *command)
{
    const char *name = path_name(command);
    return !strcmp(name, "python") ? "python3" : !strcmp(name, "pip") ? "pip3" : name;
}

bool shell_command_listed(const struct policy *policy, const char *command)
{
    if (policy->any_command || strlist_has(&policy->allowed_commands, command))
        return true;
    if (command[0] != '/' && strchr(command, '/'))
        return false;
    for (size_t i = 0; i < policy->allowed_commands.count; i++)
        if (!strcmp(plain_name(policy->allowed_commands.items[i]), plain_name(command)))
            return true;
    return false;
}

static void report(struct review *review, size_t offset, const char *before, const char *subject,
                   const char *after)
{
    if (review->count == FINDINGS_MAX) {
        review->left_out++;
        if (offset >= review->findings[FINDINGS_MAX - 1].offset)
            return;
        free(review->findings[--review->count].text);
    }
    AUTO_BUF text = buf_with_max(KIB);
    size_t len = strnlen(subject, SHOWN_MAX);
    buf_add_text(&text, before);
    text_add_escaped(&text, subject, len - text_partial_tail(subject, len));
    buf_add_text(&text, after);

    size_t place = review->count++;
    for (; place && review->findings[place - 1].offset > offset; place--)
        review->findings[place] = review->findings[place - 1];
    review->findings[place] = (struct finding){offset, mem_strdup(buf_text(&text))};
}

static void report_unknown(struct review *review, const struct shell_word *word)
{
    report(review, word->offset, "can't tell what ", word->text, " runs");
}

static void join(struct buf *into, const struct shell_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_printf(into, "%s%s", i ? " " : "", words[i].text);
}

static void review_words(struct review *review, const struct shell_word *words, size_t count);

/* Words that `runner` joins and reads as a script. */
static void review_script(struct review *review, const struct shell_word *runner,
                          const struct shell_word *words, size_t count)
{
    AUTO_BUF script = buf_with_max(SCRIPT_MAX);
    bool known = review->nesting < NESTING_MAX;
    for (size_t i = 0; i < count; i++)
        known &= !words[i].expands;
    if (!known) {
        report_unknown(review, runner);
    } else if (count) {
        join(&script, words, count);
        review->nesting++;
        shell_parse_quoted(review->script, words[0].offset, buf_bytes(&script), &review->visitor);
        review->nesting--;
    }
}

static void review_inner(struct review *review, const struct shell_word *words, size_t count)
{
    if (count && review->nesting == NESTING_MAX) {
        report_unknown(review, words);
    } else if (count) {
        review->nesting++;
        review_words(review, words, count);
        review->nesting--;
    }
}

static void follow_eval(struct review *review, const struct shell_word *words, size_t count)
{
    review_script(review, words, words + 1, count - 1);
}

static void follow_trap(struct review *review, const struct shell_word *words, size_t count)
{
    size_t action = count > 1 && !strcmp(words[1].text, "--") ? 2 : 1;
    if (count > action + 1 && words[action].text[0] != '-')
        review_script(review, words, words + action, 1);
}

static void follow_unknown(struct review *review, const struct shell_word *words, size_t count)
{
    if (count > 1)
        report_unknown(review, words);
}

/* With -c anywhere among its options, its first operand is the script. */
static void follow_shell(struct review *review, const struct shell_word *words, size_t count)
{
    bool has_script = false;
    size_t at = 1;
    for (; at < count && strspn(words[at].text, "-+"); at++) {
        const char *option = words[at].text;
        if (has_word(" --version --help ", option))
            return;
        if (text_starts(option, "--"))
            continue;
        has_script |= strchr(option, 'c') != NULL;
        at += strpbrk(option, "oO") != NULL;
    }
    if (has_script && at < count)
        review_script(review, words, words + at, 1);
    else
        report_unknown(review, words);
}

static void follow_su(struct review *review, const struct shell_word *words, size_t count)
{
    for (size_t i = 1; i + 1 < count; i++) {
        if (has_word(" -c -lc --command ", words[i].text)) {
            review_script(review, words, words + i + 1, 1);
            return;
        }
    }
    report_unknown(review, words);
}

static void follow_find(struct review *review, const struct shell_word *words, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (!has_word(" -exec -execdir -ok -okdir ", words[i].text))
            continue;
        size_t start = ++i;
        while (i < count && !has_word(" ; + ", words[i].text))
            i++;
        review_inner(review, words + start, i - start);
    }
}

static void follow_wrapper(struct review *review, const struct shell_word *words, size_t count)
{
    size_t at = shell_find_wrapped(words, count);
    if (at == SHELL_WRAPPED_UNKNOWN)
        report_unknown(review, words);
    else
        review_inner(review, words + at, count - at);
}

/* Commands that run another, each in a way of its own. */
static const struct {
    const char *names;
    void (*follow)(struct review *review, const struct shell_word *words, size_t count);
} runners[] = {
    {" eval ", follow_eval},
    {" trap ", follow_trap},
    {" source . alias ", follow_unknown},
    {" sh ash bash dash zsh ksh ", follow_shell},
    {" su ", follow_su},
    {" find ", follow_find},
};

static void follow(struct review *review, const struct shell_word *words, size_t count)
{
    for (size_t i = 0; i < COUNT_OF(runners); i++) {
        if (has_word(runners[i].names, path_name(words[0].text))) {
            runners[i].follow(review, words, count);
            return;
        }
    }
    follow_wrapper(review, words, count);
}

static void review_words(struct review *review, const struct shell_word *words, size_t count)
{
    const char *command = words[0].text;
    if (words[0].expands || (words[0].pattern && strcmp(command, "[") != 0)) {
        report_unknown(review, words);
        return;
    }
    if (shell_is_destructive(words, count)) {
        AUTO_BUF line = buf_with_max(SCRIPT_MAX);
        join(&line, words, count);
        report(review, words[0].offset, "destructive command: ", buf_text(&line), "");
    } else if (!shell_command_listed(review->policy, command) && !has_word(builtins, command)) {
        report(review, words[0].offset, "command ", command, " is not allowed");
    }
    follow(review, words, count);
}

/* A function that starts itself twice at once. */
static bool is_fork_bomb(const struct review *review, const struct shell_command *command)
{
    const char *name = command->words[0].text;
    return command->count == 1 && review->defining && !strcmp(review->defining, name) &&
           command->alongside && !strcmp(command->alongside, name);
}

static void on_command(void *context, const struct shell_command *command)
{
    struct review *review = context;
    const struct shell_word *name = command->words;
    /* A definition may never be reached, so it excuses a name, such as `shutdown`, and never
     * destructive arguments. */
    if (!json_object_get(review->functions, name->text) ||
        (shell_is_destructive(name, command->count) && !shell_is_destructive(name, 1)))
        review_words(review, command->words, command->count);
    else if (is_fork_bomb(review, command))
        report(review, name->offset, "destructive command: fork bomb ", name->text, "");
}

static void on_function(void *context, const struct shell_word *name)
{
    struct review *review = context;
    json_object_set_new_nocheck(review->functions, name->text, json_true());
    free(review->defining);
    review->defining = mem_strdup(name->text);
    review->open_blocks = 0;
}

static void on_block(void *context, bool opens)
{
    struct review *review = context;
    if (opens)
        review->open_blocks++;
    else if (review->open_blocks && --review->open_blocks == 0)
        free(mem_take(&review->defining));
}

static void on_output_file(void *context, const struct shell_word *path)
{
    if (shell_is_raw_device(path->text))
        report(context, path->offset, "destructive command: > ", path->text, "");
}

static void on_lost(void *context, size_t offset, const char *reason)
{
    report(context, offset, "can't tell what the script runs: ", reason, "");
}

static void forget_findings(struct review *review)
{
    while (review->count)
        free(review->findings[--review->count].text);
    review->left_out = 0;
    free(mem_take(&review->defining));
}

static void add_finding(json_t *findings, size_t line, size_t column, const char *text)
{
    json_array_append_new(findings, json_pack("{sIsIso}", "line", (json_int_t)line, "column",
                                              (json_int_t)column, "text", codec_json_string(text)));
}

static void add_findings(const struct review *review, struct bytes script, json_t *findings)
{
    size_t at = 0, line = 1, column = 1;
    for (size_t i = 0; i < review->count; i++) {
        for (; at < review->findings[i].offset && at < script.len; at++) {
            line += script.data[at] == '\n';
            column = script.data[at] == '\n' ? 1 : column + ((script.data[at] & 0xc0) != 0x80);
        }
        add_finding(findings, line, column, review->findings[i].text);
    }
    if (review->left_out) {
        AUTO_FREE char *text = mem_printf("and %zu more", review->left_out);
        add_finding(findings, line, column, text);
    }
}

void shell_validate(struct bytes script, const struct policy *policy, json_t *findings)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (script.len > SCRIPT_MAX) {
        add_finding(findings, 1, 1, "source too large to validate (over 1MiB)");
        return;
    }
    if (script.len >= mark && !memcmp(script.data, BYTE_ORDER_MARK, mark))
        script = (struct bytes){script.data + mark, script.len - mark};

    struct review review = {.policy = policy, .script = script, .functions = json_object()};
    review.visitor =
        (struct shell_visitor){on_command, on_function, on_block, on_output_file, on_lost, &review};
    shell_parse(script, &review.visitor);
    /* A function may call one that is defined further down: look again, now that all are known. */
    if (review.count && json_object_size(review.functions)) {
        forget_findings(&review);
        shell_parse(script, &review.visitor);
    }
    add_findings(&review, script, findings);
    forget_findings(&review);
    json_decref(review.functions);
}
