/* The user's terminal, while a run has one of its own. We pass bytes between the two, and the run
 * never holds this one. Any of our streams may be no terminal at all. */
#pragma once

#include "base/buf.h"
#include "sandbox/pty.h"

/* Has every key come to us as it is typed. Until console_give_back(), a signal that ends us gives
 * it back first. */
void console_take(void);
/* Also undoes what a program that was killed has left switched on, and drops what is unread: the
 * run may have had the terminal answer it. */
void console_give_back(void);
/* For all that the run shows. */
void console_note_output(struct bytes data);
/* The variables that say what kind of terminal it is. NULL ends them. */
extern const char *const console_variables[];
struct pty_size console_size(void);
