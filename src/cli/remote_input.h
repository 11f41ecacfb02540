/* A thread that sends our standard input, and our terminal's size, to a run on a server. */
#pragma once

#include "cli/remote.h"

struct remote_input;

/* Borrows the link. Without `pass_input`, the run's input ends at once. With `tty`, SIGWINCH must
 * be blocked in every thread. */
int remote_input_start(struct remote_link *link, bool pass_input, bool tty,
                       struct remote_input **out, struct err *err);
/* Cuts the link. Accepts NULL. */
void remote_input_stop(struct remote_input *input);
