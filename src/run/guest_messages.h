/* What a box is told: its variables, the program to become, and the code to run. src/guest reads
 * these frames. */
#pragma once

#include "run/staging.h"

/* Can a request with these variables take a fork of a template? */
bool guest_suits_template(const struct strlist *env);
/* Wakes a spare that has been waiting, so that it is up by the time that its request is written. */
void guest_rouse(struct box *box);

/* Starts a single run's program. */
void guest_send_run(struct box *box, const struct staging *staging);
/* Makes the box a session's supervisor. `env` and `inherited` are as in a request. */
void guest_send_session(struct box *box, const struct pool_setup *setup, const struct strlist *env,
                        const struct strlist *inherited);
/* Inside a frame: what a session's program is started with. `cwd` is as in a request. */
void guest_add_program(const struct box *box, const struct strlist *args, const struct strlist *env,
                       const char *cwd, struct buf *frame);
/* Inside a frame: a session's step, which is its `number`th. */
void guest_add_step(const struct staging *staging, uint64_t number, struct buf *frame);
/* Hands over the staged input: to a cold box before its run, and to a warm one when it asks. Fails
 * with a negative errno. */
int guest_send_input(struct box *box, const struct staging *staging);
