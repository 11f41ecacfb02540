#include "shell/lexer.h"

#include <ctype.h>
#include <string.h>

enum { DEPTH_MAX = 48, EXPANSION_SHOWN = 40, HEREDOCS_MAX = 16 };

struct heredoc {
    char *delimiter;
    bool literal;
    bool indented;
};

struct lexer {
    const struct lexer_job *job;
    struct bytes text;
    const uint32_t
        *offsets; /* of each byte in the script, and of the end; NULL if it is the text */
    size_t at;
    unsigned depth;
    bool lost;
    struct heredoc heredocs[HEREDOCS_MAX]; /* their bodies start at the next line */
    size_t heredoc_count;
};

/* Longest first. */
static const struct {
    const char *text;
    enum token token;
} operators[] = {
    {";;&", TOKEN_CASE_BREAK}, {"<<<", TOKEN_INPUT},     {"<<-", TOKEN_HEREDOC},
    {"&>>", TOKEN_OUTPUT},     {";;", TOKEN_CASE_BREAK}, {";&", TOKEN_CASE_BREAK},
    {"&&", TOKEN_SEPARATOR},   {"||", TOKEN_SEPARATOR},  {"|&", TOKEN_ALONGSIDE},
    {"<<", TOKEN_HEREDOC},     {">>", TOKEN_OUTPUT},     {"&>", TOKEN_OUTPUT},
    {">&", TOKEN_OUTPUT},      {">|", TOKEN_OUTPUT},     {"<>", TOKEN_OUTPUT},
    {"<&", TOKEN_INPUT},       {";", TOKEN_SEPARATOR},   {"&", TOKEN_ALONGSIDE},
    {"|", TOKEN_ALONGSIDE},    {"(", TOKEN_OPEN},        {")", TOKEN_CLOSE},
    {"<", TOKEN_INPUT},        {">", TOKEN_OUTPUT},      {"\n", TOKEN_NEWLINE},
};

/* A word while it is being read. */
struct draft {
    struct buf text;
    struct shell_word word;
};

static void read_expansion(struct lexer *lexer, struct draft *draft);

void lexer_free_word(struct shell_word *word)
{
    free(word->text);
    *word = (struct shell_word){0};
}

static void free_draft(struct draft *draft)
{
    buf_free(&draft->text);
}

#define AUTO_DRAFT CLEANUP(free_draft) struct draft

static size_t offset_of(const struct lexer *lexer, size_t at)
{
    return lexer->offsets ? lexer->offsets[at] : at;
}

size_t lexer_offset(const struct lexer *lexer)
{
    return offset_of(lexer, lexer->at);
}

const struct shell_visitor *lexer_visitor(const struct lexer *lexer)
{
    return lexer->job->visitor;
}

static struct draft new_draft(const struct lexer *lexer)
{
    return (struct draft){buf_with_max(lexer->text.len + 1), {.offset = lexer_offset(lexer)}};
}

static bool at_end(const struct lexer *lexer)
{
    return lexer->lost || lexer->at >= lexer->text.len;
}

static char peek(const struct lexer *lexer, size_t ahead)
{
    return lexer->at + ahead < lexer->text.len ? lexer->text.data[lexer->at + ahead] : '\0';
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool take(struct lexer *lexer, const char *text)
{
    size_t len = 0;
    while (text[len] && peek(lexer, len) == text[len])
        len++;
    if (text[len])
        return false;
    lexer->at += len;
    return true;
}

void lexer_give_up(struct lexer *lexer, size_t offset, const char *reason)
{
    if (!lexer->lost)
        lexer->job->visitor->lost(lexer->job->visitor->context, offset, reason);
    lexer->lost = true;
}

static void give_up_at(struct lexer *lexer, size_t at, const char *reason)
{
    if (!lexer->lost)
        lexer_give_up(lexer, offset_of(lexer, at), reason);
}

static void descend(struct lexer *lexer)
{
    if (++lexer->depth > DEPTH_MAX)
        give_up_at(lexer, lexer->at, "it is nested too deeply");
}

static void copy_char(struct lexer *lexer, struct draft *draft)
{
    if (at_end(lexer))
        return;
    if (peek(lexer, 0)) /* shells drop NULs */
        buf_add(&draft->text, lexer->text.data + lexer->at, 1);
    lexer->at++;
}

static bool take_continuation(struct lexer *lexer)
{
    return take(lexer, "\\\n") || take(lexer, "\\\r\n");
}

/* After the opening quote. In $'...' an escape can spell anything, so it counts as an expansion. */
static void read_single_quoted(struct lexer *lexer, struct draft *draft, bool escapes)
{
    size_t start = lexer->at - 1;
    draft->word.quoted = true;
    while (!take(lexer, "'") && !lexer->lost) {
        if (at_end(lexer))
            give_up_at(lexer, start, "a quote is never closed");
        if (escapes && peek(lexer, 0) == '\\') {
            draft->word.expands = true;
            copy_char(lexer, draft);
        }
        copy_char(lexer, draft);
    }
}

/* One character or expansion, as between double quotes. */
static void read_quoted_piece(struct lexer *lexer, struct draft *draft)
{
    if (take_continuation(lexer))
        return;
    if (is_one_of(peek(lexer, 0), "$`")) {
        read_expansion(lexer, draft);
        return;
    }
    if (peek(lexer, 0) == '\\' && is_one_of(peek(lexer, 1), "$`\"\\"))
        lexer->at++;
    copy_char(lexer, draft);
}

static void read_double_quoted(struct lexer *lexer, struct draft *draft)
{
    size_t start = lexer->at - 1;
    draft->word.quoted = true;
    while (!take(lexer, "\"") && !lexer->lost) {
        if (at_end(lexer))
            give_up_at(lexer, start, "a quote is never closed");
        read_quoted_piece(lexer, draft);
    }
}

/* One character, quotation or expansion, outside quotes. */
static void read_piece(struct lexer *lexer, struct draft *draft)
{
    if (take_continuation(lexer))
        return;
    if (take(lexer, "$'")) {
        read_single_quoted(lexer, draft, true);
    } else if (take(lexer, "'")) {
        read_single_quoted(lexer, draft, false);
    } else if (take(lexer, "\"") || take(lexer, "$\"")) {
        read_double_quoted(lexer, draft);
    } else if (take(lexer, "\\")) {
        draft->word.quoted = true;
        copy_char(lexer, draft);
    } else {
        draft->word.pattern |= is_one_of(peek(lexer, 0), "*?[{");
        read_quoted_piece(lexer, draft);
    }
}

/* Up to the bracket that closes one already taken. Only substitutions in it are commands. */
static void skip_bracketed(struct lexer *lexer, char open, char close)
{
    AUTO_DRAFT ignored = new_draft(lexer);
    size_t start = lexer->at - 1;
    descend(lexer);
    for (size_t level = 1; level && !lexer->lost;) {
        if (at_end(lexer))
            give_up_at(lexer, start, "a bracket is never closed");
        level += open && peek(lexer, 0) == open;
        level -= peek(lexer, 0) == close;
        read_piece(lexer, &ignored);
    }
    lexer->depth--;
}

bool lexer_skip_arithmetic(struct lexer *lexer)
{
    size_t start = lexer->at - 1;
    if (!take(lexer, "("))
        return false;
    skip_bracketed(lexer, '(', ')');
    if (!take(lexer, ")"))
        give_up_at(lexer, start, "(( is not arithmetic here; write ( (");
    return true;
}

enum token lexer_read_list(struct lexer *lexer)
{
    descend(lexer);
    enum token ending = lexer->job->read_list(lexer);
    lexer->depth--;
    return ending;
}

void lexer_read_subshell(struct lexer *lexer)
{
    size_t start = lexer->at - 1;
    if (lexer_read_list(lexer) != TOKEN_CLOSE)
        give_up_at(lexer, start, "a bracket is never closed");
}

static void read_all(struct lexer *lexer)
{
    if (lexer_read_list(lexer) != TOKEN_END)
        give_up_at(lexer, lexer->at - 1, "something is closed that was never opened");
    for (size_t i = 0; i < lexer->heredoc_count; i++)
        free(lexer->heredocs[i].delimiter);
}

void lexer_run(const struct lexer_job *job)
{
    read_all(&(struct lexer){.job = job, .text = job->script});
}

/* Taking quotes off only drops bytes, so each that is left is found further on in the script. Where
 * words were joined, a space may stand for a tab. */
static uint32_t *trace(struct bytes script, size_t offset, struct bytes text)
{
    uint32_t *offsets = mem_resize(NULL, text.len + 1, sizeof *offsets);
    for (size_t i = 0; i < text.len; i++) {
        while (offset < script.len && script.data[offset] != text.data[i] &&
               !(text.data[i] == ' ' && script.data[offset] == '\t'))
            offset++;
        offsets[i] = (uint32_t)offset;
        offset += offset < script.len;
    }
    offsets[text.len] = (uint32_t)offset;
    return offsets;
}

void lexer_run_quoted(const struct lexer_job *job, size_t offset, struct bytes text)
{
    AUTO_FREE uint32_t *offsets = trace(job->script, offset, text);
    read_all(&(struct lexer){.job = job, .text = text, .offsets = offsets});
}

/* After "`". The shell takes off one level of backslashes, then reads the rest as a script. */
static void read_backquoted(struct lexer *lexer)
{
    AUTO_DRAFT inner = new_draft(lexer);
    size_t start = lexer->at - 1;
    while (!take(lexer, "`") && !lexer->lost) {
        if (at_end(lexer))
            give_up_at(lexer, start, "a quote is never closed");
        if (peek(lexer, 0) == '\\' && is_one_of(peek(lexer, 1), "$`\\"))
            lexer->at++;
        copy_char(lexer, &inner);
    }
    struct bytes text = buf_bytes(&inner.text);
    AUTO_FREE uint32_t *offsets = trace(lexer->job->script, inner.word.offset, text);
    struct lexer nested = {lexer->job, text, offsets, .depth = lexer->depth, .lost = lexer->lost};
    read_all(&nested);
    lexer->lost = nested.lost;
}

static bool is_name_char(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static void add_as_written(const struct lexer *lexer, size_t start, struct draft *draft)
{
    size_t len = lexer->at - start;
    buf_add(&draft->text, lexer->text.data + start, len < EXPANSION_SHOWN ? len : EXPANSION_SHOWN);
}

static void read_expansion(struct lexer *lexer, struct draft *draft)
{
    size_t start = lexer->at;
    if (take(lexer, "$(")) {
        if (!lexer_skip_arithmetic(lexer))
            lexer_read_subshell(lexer);
    } else if (take(lexer, "<(") || take(lexer, ">(")) {
        lexer_read_subshell(lexer);
    } else if (take(lexer, "`")) {
        read_backquoted(lexer);
    } else if (take(lexer, "${")) {
        if (is_one_of(peek(lexer, 0), " \t\n|"))
            give_up_at(lexer, start, "${ holds commands here; write $(");
        skip_bracketed(lexer, '\0', '}');
    } else if (take(lexer, "$[")) {
        skip_bracketed(lexer, '[', ']');
    } else if (is_one_of(peek(lexer, 1), "@*#?$!-")) {
        lexer->at += 2;
    } else {
        for (lexer->at++; is_name_char(peek(lexer, 0));)
            lexer->at++;
    }
    draft->word.expands |= lexer->at - start > 1;
    add_as_written(lexer, start, draft);
}

/* Is it NAME, NAME+ or NAME[...], so that "=" makes it an assignment? */
static bool is_variable(const struct draft *draft)
{
    const char *text = buf_text(&draft->text);
    size_t len = 0;
    while (is_name_char(text[len]))
        len++;
    if (!len || isdigit((unsigned char)text[0]))
        return false;
    return text[len] == '[' || (!draft->word.quoted && (!text[len] || !strcmp(text + len, "+")));
}

/* After "NAME=(". */
static void skip_array(struct lexer *lexer)
{
    size_t start = lexer->at - 1;
    enum token token = TOKEN_WORD;
    descend(lexer);
    while (token == TOKEN_WORD || token == TOKEN_NEWLINE) {
        AUTO_WORD word = {0};
        token = lexer_next(lexer, &word);
    }
    if (token != TOKEN_CLOSE)
        give_up_at(lexer, start, "a bracket is never closed");
    lexer->depth--;
}

static bool at_process_substitution(const struct lexer *lexer)
{
    return is_one_of(peek(lexer, 0), "<>") && peek(lexer, 1) == '(';
}

static bool at_blank(const struct lexer *lexer)
{
    return is_one_of(peek(lexer, 0), " \t") || (peek(lexer, 0) == '\r' && peek(lexer, 1) == '\n');
}

/* As in "!(*.c)". Where a command may start, "!(" negates a subshell instead. */
static bool at_extended_pattern(const struct lexer *lexer, bool starts_command)
{
    return is_one_of(peek(lexer, 0), starts_command ? "?*+@" : "?*+@!") && peek(lexer, 1) == '(' &&
           peek(lexer, 2) != ')';
}

/* A leading "NAME[...]", whose index may have blanks and operators. */
static void read_subscripted(struct lexer *lexer, struct draft *draft)
{
    while (is_name_char(peek(lexer, 0)) && !lexer->lost)
        copy_char(lexer, draft);
    if (peek(lexer, 0) != '[' || !is_variable(draft))
        return;
    size_t start = lexer->at++;
    draft->word.pattern = true;
    skip_bracketed(lexer, '[', ']');
    add_as_written(lexer, start, draft);
}

static void read_word(struct lexer *lexer, bool first, struct shell_word *word)
{
    AUTO_DRAFT draft = new_draft(lexer);
    bool seen_equals = false;
    if (first)
        read_subscripted(lexer, &draft);
    while (!at_end(lexer) && !at_blank(lexer)) {
        if (at_process_substitution(lexer)) {
            read_expansion(lexer, &draft);
        } else if (is_one_of(peek(lexer, 0), "\n;&|()<>")) {
            break;
        } else if (!seen_equals && peek(lexer, 0) == '=') {
            seen_equals = true;
            draft.word.assignment = is_variable(&draft);
            copy_char(lexer, &draft);
            if (draft.word.assignment && take(lexer, "("))
                skip_array(lexer);
        } else if (at_extended_pattern(lexer, first && !draft.text.len)) {
            size_t start = lexer->at;
            lexer->at += 2;
            draft.word.pattern = true;
            skip_bracketed(lexer, '(', ')');
            add_as_written(lexer, start, &draft);
        } else {
            read_piece(lexer, &draft);
        }
    }
    *word = draft.word;
    word->text = mem_strdup(buf_text(&draft.text));
}

static bool take_delimiter(struct lexer *lexer, const struct heredoc *heredoc)
{
    size_t start = lexer->at;
    while (heredoc->indented && peek(lexer, 0) == '\t')
        lexer->at++;
    if (take(lexer, heredoc->delimiter) &&
        (at_end(lexer) || take(lexer, "\n") || take(lexer, "\r\n")))
        return true;
    lexer->at = start;
    return false;
}

static void skip_line(struct lexer *lexer)
{
    while (!at_end(lexer) && peek(lexer, 0) != '\n')
        lexer->at++;
}

static void read_heredoc(struct lexer *lexer, const struct heredoc *heredoc)
{
    AUTO_DRAFT ignored = new_draft(lexer);
    while (!at_end(lexer) && !take_delimiter(lexer, heredoc)) {
        while (!heredoc->literal && !at_end(lexer) && peek(lexer, 0) != '\n')
            read_quoted_piece(lexer, &ignored);
        skip_line(lexer);
        take(lexer, "\n");
    }
}

static void read_heredocs(struct lexer *lexer)
{
    /* Taken out first, since a substitution in a body may start more. */
    struct heredoc heredocs[HEREDOCS_MAX];
    size_t count = lexer->heredoc_count;
    memcpy(heredocs, lexer->heredocs, count * sizeof heredocs[0]);
    lexer->heredoc_count = 0;
    for (size_t i = 0; i < count; i++) {
        read_heredoc(lexer, &heredocs[i]);
        free(heredocs[i].delimiter);
    }
}

static void skip_blanks(struct lexer *lexer)
{
    do {
        while (at_blank(lexer))
            lexer->at++;
    } while (take_continuation(lexer));
}

bool lexer_take_brackets(struct lexer *lexer)
{
    skip_blanks(lexer);
    size_t start = lexer->at;
    if (take(lexer, "(")) {
        skip_blanks(lexer);
        if (take(lexer, ")"))
            return true;
    }
    lexer->at = start;
    return false;
}

void lexer_skip_regex(struct lexer *lexer)
{
    AUTO_DRAFT ignored = new_draft(lexer);
    skip_blanks(lexer);
    while (!at_end(lexer) && !at_blank(lexer) && !is_one_of(peek(lexer, 0), "\n;&)")) {
        if (take(lexer, "("))
            skip_bracketed(lexer, '(', ')');
        else
            read_piece(lexer, &ignored);
    }
}

/* After the operator. */
static void read_redirection(struct lexer *lexer, enum token token)
{
    bool indented = lexer->text.data[lexer->at - 1] == '-';
    AUTO_WORD word = {0};
    skip_blanks(lexer);
    read_word(lexer, false, &word);
    if (token == TOKEN_OUTPUT)
        lexer->job->visitor->output_file(lexer->job->visitor->context, &word);
    else if (token == TOKEN_HEREDOC && (lexer->heredoc_count == HEREDOCS_MAX || word.expands ||
                                        strlen(word.text) > UINT8_MAX))
        give_up_at(lexer, lexer->at, "a here-document is too unusual");
    else if (token == TOKEN_HEREDOC)
        lexer->heredocs[lexer->heredoc_count++] =
            (struct heredoc){mem_take(&word.text), word.quoted, indented};
}

/* The "2" of "2>" and the "{fd}" of "{fd}>". */
static void skip_descriptor(struct lexer *lexer)
{
    bool braced = peek(lexer, 0) == '{';
    size_t len = braced;
    while (braced ? is_name_char(peek(lexer, len)) : isdigit((unsigned char)peek(lexer, len)))
        len++;
    if (braced && peek(lexer, len++) != '}')
        return;
    if (is_one_of(peek(lexer, len), "<>"))
        lexer->at += len;
}

static enum token read_operator(struct lexer *lexer)
{
    if (!is_one_of(peek(lexer, 0), "\n;&|()<>") || at_process_substitution(lexer))
        return TOKEN_WORD;
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (take(lexer, operators[i].text))
            return operators[i].token;
    return TOKEN_WORD;
}

static enum token read_token(struct lexer *lexer, bool first, struct shell_word *word)
{
    for (;;) {
        skip_blanks(lexer);
        if (peek(lexer, 0) == '#')
            skip_line(lexer);
        if (at_end(lexer))
            return TOKEN_END;
        skip_descriptor(lexer);
        enum token token = read_operator(lexer);
        if (token == TOKEN_WORD)
            read_word(lexer, first, word);
        if (token == TOKEN_NEWLINE)
            read_heredocs(lexer);
        if (token < TOKEN_INPUT)
            return token;
        read_redirection(lexer, token);
    }
}

enum token lexer_next(struct lexer *lexer, struct shell_word *word)
{
    return read_token(lexer, false, word);
}

enum token lexer_first(struct lexer *lexer, struct shell_word *word)
{
    return read_token(lexer, true, word);
}
