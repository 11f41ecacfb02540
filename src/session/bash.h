/* One bash process that takes command after command. It reports on a stream that its commands don't
 * have, so nothing that they print can be taken for a report. All that it says may be a lie, at its
 * own session's cost. */
#pragma once

#include "session/parts.h"

struct bash;

struct bash_state {
    bool launching;
    pid_t pid;      /* as the box sees it; 0 unless it runs */
    int exec_errno; /* why it never did */
    int status;     /* its wait status once it has ended, or -1 */

    bool begun;    /* it has read the whole of its last command, */
    bool finished; /* and is ready for the next, */
    int exit_code; /* after this */
};

/* `changed` must do no more than note it, and may be called within the call. NULL with errno set on
 * failure. */
struct bash *bash_start(const struct session_parts *parts, void (*changed)(void *context),
                        void *context);
/* Kills it, if it still runs. It must not be launching. Accepts NULL. */
void bash_free(struct bash *bash);
const struct bash_state *bash_state(const struct bash *bash);

/* `paths` are where the command's two streams go, as the box has them. */
void bash_send(struct bash *bash, struct bytes command, char *const paths[2]);
enum bash_verb { BASH_SAVE, BASH_LOAD };

/* Has it write its folder, variables, functions and options to that file of the box, or take them
 * from there. Saving finishes as a command does, with an exit code of 1 if it has jobs. */
void bash_carry_state(struct bash *bash, enum bash_verb verb, const char *path);
/* Has it run its trap on SIGINT and drop the rest of the command, once the program in its
 * foreground has ended. From now on, only an answer to bash_ask_again() finishes the command, so
 * that the signal can't hit the next one. */
void bash_interrupt(struct bash *bash, struct supervisor_reply delivered);
/* An interrupt can swallow the question, so repeat it until the answer comes. */
void bash_ask_again(struct bash *bash);
/* For one that has ended: gives `run` what it printed on its way out, as from a trap on EXIT. */
void bash_pass_last_words(struct bash *bash, struct run *run);
