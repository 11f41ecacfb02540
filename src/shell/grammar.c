/* Follows bash's grammar only as far as it decides which words are commands. */
#include "shell/lexer.h"

#include <string.h>

enum { WORDS_MAX = 4096 };

/* The simple command that is being gathered. */
struct pending {
    struct shell_word *words;
    size_t count;
    char *piped_in;
};

static bool is_keyword(const struct shell_word *word, const char *keyword)
{
    return word->text && !word->quoted && !strcmp(word->text, keyword);
}

static void drop_words(struct pending *pending)
{
    for (size_t i = 0; i < pending->count; i++)
        lexer_free_word(&pending->words[i]);
    free(mem_take(&pending->words));
    pending->count = 0;
}

static void add_word(struct lexer *lexer, struct pending *pending, struct shell_word *word)
{
    if (pending->count == WORDS_MAX) {
        lexer_give_up(lexer, lexer->at, "a command has too many words");
        return;
    }
    if (pending->count % 16 == 0)
        pending->words = mem_resize(pending->words, pending->count + 16, sizeof *word);
    pending->words[pending->count++] = *word;
    word->text = NULL;
}

static void end_command(struct lexer *lexer, struct pending *pending, enum token ending)
{
    if (!pending->count)
        return;
    struct shell_command command = {pending->words, pending->count, pending->piped_in};
    lexer->visitor->command(lexer->visitor->context, &command);
    free(pending->piped_in);
    pending->piped_in = ending == TOKEN_PIPE ? mem_take(&pending->words[0].text) : NULL;
    drop_words(pending);
}

/* The name and list of `for` and `select`, up to where the body starts. */
static void skip_loop_head(struct lexer *lexer)
{
    for (size_t words = 0;; words++) {
        AUTO_WORD word = {0};
        enum token token = lexer_next(lexer, &word);
        if (token == TOKEN_OPEN)
            lexer_skip_arithmetic(lexer);
        if (token != TOKEN_WORD || (words == 1 && is_keyword(&word, "do")))
            return;
    }
}

static void skip_through(struct lexer *lexer, const char *keyword)
{
    size_t start = lexer->at;
    for (;;) {
        AUTO_WORD word = {0};
        if (lexer_next(lexer, &word) == TOKEN_END)
            lexer_give_up(lexer, start, "a test or a case is never closed");
        if (lexer->lost || is_keyword(&word, keyword))
            return;
    }
}

static void skip_test(struct lexer *lexer)
{
    skip_through(lexer, "]]");
}

/* Returns TOKEN_CLOSE where a branch's commands start. */
static enum token skip_case_patterns(struct lexer *lexer)
{
    for (;;) {
        AUTO_WORD word = {0};
        enum token token = lexer_next(lexer, &word);
        if (token == TOKEN_END || token == TOKEN_CLOSE)
            return token;
        if (is_keyword(&word, "esac"))
            return TOKEN_ESAC;
    }
}

static void read_case(struct lexer *lexer)
{
    size_t start = lexer->at;
    enum token token = TOKEN_CASE_BREAK;
    skip_through(lexer, "in");
    while (token == TOKEN_CASE_BREAK) {
        token = skip_case_patterns(lexer);
        if (token == TOKEN_CLOSE)
            token = grammar_read_list(lexer);
    }
    if (token != TOKEN_ESAC)
        lexer_give_up(lexer, start, "a test or a case is never closed");
}

static void read_function_name(struct lexer *lexer)
{
    AUTO_WORD name = {0};
    if (lexer_next(lexer, &name) == TOKEN_WORD)
        lexer->visitor->function(lexer->visitor->context, &name);
}

/* After each of these, and after what `read` takes, a command may start. */
static const struct {
    const char *text;
    void (*read)(struct lexer *lexer);
} keywords[] = {
    {"if"},
    {"then"},
    {"elif"},
    {"else"},
    {"fi"},
    {"while"},
    {"until"},
    {"do"},
    {"done"},
    {"{"},
    {"}"},
    {"!"},
    {"time"},
    {"-p"}, /* time's option */
    {"coproc"},
    {"for", skip_loop_head},
    {"select", skip_loop_head},
    {"[[", skip_test},
    {"case", read_case},
    {"function", read_function_name},
};

static bool read_keyword(struct lexer *lexer, const struct shell_word *word)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (!is_keyword(word, keywords[i].text))
            continue;
        if (keywords[i].read)
            keywords[i].read(lexer);
        return true;
    }
    return false;
}

/* "NAME ()" defines a function; any other bracket is arithmetic or a subshell. */
static void read_bracket(struct lexer *lexer, struct pending *pending)
{
    if (!pending->count) {
        if (!lexer_skip_arithmetic(lexer))
            lexer_read_subshell(lexer);
        return;
    }
    AUTO_WORD word = {0};
    size_t start = lexer->at - 1;
    if (pending->count == 1 && lexer_next(lexer, &word) == TOKEN_CLOSE) {
        lexer->visitor->function(lexer->visitor->context, &pending->words[0]);
        drop_words(pending);
    } else {
        lexer_give_up(lexer, start, "a bracket stands inside a command");
    }
}

static enum token read_command(struct lexer *lexer, struct pending *pending)
{
    for (;;) {
        AUTO_WORD word = {0};
        enum token token = lexer_next(lexer, &word);
        if (token == TOKEN_OPEN)
            read_bracket(lexer, pending);
        else if (token != TOKEN_WORD)
            return token;
        else if (!pending->count && is_keyword(&word, "esac"))
            return TOKEN_ESAC;
        else if (pending->count || !(word.assignment || read_keyword(lexer, &word)))
            add_word(lexer, pending, &word);
    }
}

enum token grammar_read_list(struct lexer *lexer)
{
    struct pending pending = {0};
    enum token token;
    lexer_descend(lexer);
    do {
        token = read_command(lexer, &pending);
        end_command(lexer, &pending, token);
    } while (token == TOKEN_NEWLINE || token == TOKEN_SEPARATOR || token == TOKEN_PIPE);
    free(pending.piped_in);
    lexer->depth--;
    return token;
}

void shell_parse(struct bytes script, size_t origin, const struct shell_visitor *visitor)
{
    struct lexer lexer = {.script = script, .origin = origin, .visitor = visitor};
    lexer_run(&lexer);
}
