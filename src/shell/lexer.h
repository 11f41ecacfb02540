/* The shell's words and operators. A word can hold commands, which the lexer hands back to the
 * grammar. Neither goes back, so their time is linear, and they recurse to a fixed depth. */
#pragma once

#include "shell/visitor.h"

enum token {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_NEWLINE,
    TOKEN_SEPARATOR,
    TOKEN_ALONGSIDE, /* a pipe or `&` */
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_CASE_BREAK,
    TOKEN_ESAC,
    TOKEN_INPUT,
    TOKEN_OUTPUT,
    TOKEN_HEREDOC,
};

struct lexer;

/* What all the lexers of one script share. */
struct lexer_job {
    struct bytes script;
    const struct shell_visitor *visitor;
    /* Reads commands up to TOKEN_END, TOKEN_CLOSE, TOKEN_CASE_BREAK or TOKEN_ESAC, and returns it.
     */
    enum token (*read_list)(struct lexer *lexer);
};

#define AUTO_WORD CLEANUP(lexer_free_word) struct shell_word

void lexer_free_word(struct shell_word *word);
/* Reads all of the script as commands. */
void lexer_run(const struct lexer_job *job);
/* The same for `text` that the script has from `offset` on, in quotes. */
void lexer_run_quoted(const struct lexer_job *job, size_t offset, struct bytes text);

const struct shell_visitor *lexer_visitor(const struct lexer *lexer);
/* Of what comes next, in the script. */
size_t lexer_offset(const struct lexer *lexer);
/* Fills `word` for TOKEN_WORD. Comments and redirections are dealt with, and never returned. */
enum token lexer_next(struct lexer *lexer, struct shell_word *word);
/* The same where a command may start: there `a[i + 1]=x` is one word, and `!(` is two. */
enum token lexer_first(struct lexer *lexer, struct shell_word *word);
/* Takes the "()" of a function's definition, if that comes next. */
bool lexer_take_brackets(struct lexer *lexer);
/* After "=~", where brackets, bars and `#` are part of the word. */
void lexer_skip_regex(struct lexer *lexer);
/* After TOKEN_OPEN: if a second bracket follows at once, skips the arithmetic that it starts. */
bool lexer_skip_arithmetic(struct lexer *lexer);
/* After TOKEN_OPEN: reads commands up to the closing bracket. */
void lexer_read_subshell(struct lexer *lexer);
/* The job's read_list(), one level deeper. */
enum token lexer_read_list(struct lexer *lexer);
/* Tells the visitor, once. From then on every token is TOKEN_END. */
void lexer_give_up(struct lexer *lexer, size_t offset, const char *reason);
