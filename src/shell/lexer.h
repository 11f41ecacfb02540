/* The shell's words and operators. The lexer and the grammar call each other, since a word can hold
 * commands. Neither goes back, so their time is linear, and they recurse to a fixed depth. */
#pragma once

#include "shell/grammar.h"

enum { HEREDOCS_MAX = 16 };

enum token {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_NEWLINE,
    TOKEN_SEPARATOR,
    TOKEN_PIPE,
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_CASE_BREAK,
    TOKEN_ESAC,
    TOKEN_INPUT,
    TOKEN_OUTPUT,
    TOKEN_HEREDOC,
};

struct heredoc {
    char *delimiter;
    bool literal;
    bool indented;
};

struct lexer {
    struct bytes script;
    size_t at;
    size_t origin;
    unsigned depth;
    bool lost;
    const struct shell_visitor *visitor;
    struct heredoc heredocs[HEREDOCS_MAX]; /* their bodies start at the next line */
    size_t heredoc_count;
};

#define AUTO_WORD CLEANUP(lexer_free_word) struct shell_word

void lexer_free_word(struct shell_word *word);
/* Reads all of the script as commands. */
void lexer_run(struct lexer *lexer);
/* Fills `word` for TOKEN_WORD. Comments and redirections are dealt with, and never returned. */
enum token lexer_next(struct lexer *lexer, struct shell_word *word);
/* After TOKEN_OPEN: if a second bracket follows at once, skips the arithmetic that it starts. */
bool lexer_skip_arithmetic(struct lexer *lexer);
/* After TOKEN_OPEN: reads commands up to the closing bracket. */
void lexer_read_subshell(struct lexer *lexer);
/* Tells the visitor, once. From then on every token is TOKEN_END. */
void lexer_give_up(struct lexer *lexer, size_t at, const char *reason);
/* Counts one more level, which the caller takes off `depth` again; gives up if it is too many. */
void lexer_descend(struct lexer *lexer);

/* Reads commands up to TOKEN_END, TOKEN_CLOSE, TOKEN_CASE_BREAK or TOKEN_ESAC, and returns it. */
enum token grammar_read_list(struct lexer *lexer);
