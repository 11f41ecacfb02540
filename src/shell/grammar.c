/* Follows bash's grammar only as far as it decides which words are commands. */
#include "shell/grammar.h"

#include "shell/lexer.h"

#include <string.h>

enum { WORDS_MAX = 4096 };

/* The simple command that is being gathered. */
struct pending {
    struct shell_word *words;
    size_t count;
    char *alongside;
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
        lexer_give_up(lexer, word->offset, "a command has too many words");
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
    struct shell_command command = {pending->words, pending->count, pending->alongside};
    const struct shell_visitor *visitor = lexer_visitor(lexer);
    visitor->command(visitor->context, &command);
    free(pending->alongside);
    pending->alongside = ending == TOKEN_ALONGSIDE ? mem_take(&pending->words[0].text) : NULL;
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
    size_t start = lexer_offset(lexer);
    for (;;) {
        AUTO_WORD word = {0};
        if (lexer_next(lexer, &word) == TOKEN_END) {
            lexer_give_up(lexer, start, "a test or a case is never closed");
            return;
        }
        if (is_keyword(&word, keyword))
            return;
        if (is_keyword(&word, "=~"))
            lexer_skip_regex(lexer);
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
    size_t start = lexer_offset(lexer);
    enum token token = TOKEN_CASE_BREAK;
    skip_through(lexer, "in");
    while (token == TOKEN_CASE_BREAK) {
        token = skip_case_patterns(lexer);
        if (token == TOKEN_CLOSE)
            token = lexer_read_list(lexer);
    }
    if (token != TOKEN_ESAC)
        lexer_give_up(lexer, start, "a test or a case is never closed");
}

static void define_function(struct lexer *lexer, const struct shell_word *name)
{
    lexer_visitor(lexer)->function(lexer_visitor(lexer)->context, name);
}

static void read_function_name(struct lexer *lexer)
{
    AUTO_WORD name = {0};
    if (lexer_next(lexer, &name) == TOKEN_WORD)
        define_function(lexer, &name);
    lexer_take_brackets(lexer);
}

static void open_block(struct lexer *lexer)
{
    lexer_visitor(lexer)->block(lexer_visitor(lexer)->context, true);
}

static void close_block(struct lexer *lexer)
{
    lexer_visitor(lexer)->block(lexer_visitor(lexer)->context, false);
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
    {"{", open_block},
    {"}", close_block},
    {"!"},
    {"time"},
    {"-p"}, /* time's option */
    {"coproc"},
    {"for", skip_loop_head},
    {"select", skip_loop_head},
    {"in", skip_loop_head}, /* on a line of its own */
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

/* After TOKEN_OPEN: arithmetic, or a subshell. */
static void read_bracket(struct lexer *lexer, const struct pending *pending)
{
    if (pending->count) {
        lexer_give_up(lexer, lexer_offset(lexer) - 1, "a bracket stands inside a command");
    } else if (!lexer_skip_arithmetic(lexer)) {
        open_block(lexer);
        lexer_read_subshell(lexer);
        close_block(lexer);
    }
}

/* Is it anything but the name of a command? */
static bool read_prefix(struct lexer *lexer, const struct shell_word *word)
{
    if (word->assignment || read_keyword(lexer, word))
        return true;
    if (!lexer_take_brackets(lexer))
        return false;
    define_function(lexer, word);
    return true;
}

static enum token read_command(struct lexer *lexer, struct pending *pending)
{
    for (bool coprocess = false;;) {
        AUTO_WORD word = {0};
        enum token token = pending->count ? lexer_next(lexer, &word) : lexer_first(lexer, &word);
        if (coprocess && pending->count == 1 && (token == TOKEN_OPEN || is_keyword(&word, "{")))
            drop_words(pending); /* that was its name */
        coprocess |= !pending->count && is_keyword(&word, "coproc");
        if (token == TOKEN_OPEN)
            read_bracket(lexer, pending);
        else if (token != TOKEN_WORD)
            return token;
        else if (!pending->count && is_keyword(&word, "esac"))
            return TOKEN_ESAC;
        else if (pending->count || !read_prefix(lexer, &word))
            add_word(lexer, pending, &word);
    }
}

static enum token read_list(struct lexer *lexer)
{
    struct pending pending = {0};
    enum token token;
    do {
        token = read_command(lexer, &pending);
        end_command(lexer, &pending, token);
    } while (token == TOKEN_NEWLINE || token == TOKEN_SEPARATOR || token == TOKEN_ALONGSIDE);
    free(pending.alongside);
    return token;
}

void shell_parse(struct bytes script, const struct shell_visitor *visitor)
{
    lexer_run(&(struct lexer_job){script, visitor, read_list});
}

void shell_parse_quoted(struct bytes script, size_t offset, struct bytes text,
                        const struct shell_visitor *visitor)
{
    lexer_run_quoted(&(struct lexer_job){script, visitor, read_list}, offset, text);
}
