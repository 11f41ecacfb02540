/* Where the commands of one lasting shell print. Bash can't be handed a descriptor, so these are
 * named pipes in the box's own folder. Each command gets ones that nobody else holds, so that what
 * an earlier one left in the background can't mix into its output; that is read on and dropped,
 * since a full or closed pipe would stop or kill the writer. */
#pragma once

#include "run/driver.h"

struct command_pipes;

struct command_pipes *command_pipes_new(struct event_base *events, const struct box *box);
void command_pipes_free(struct command_pipes *pipes);

/* Makes two whose output goes to `run`, and returns their paths as the box has them, which last
 * until command_pipes_close(). NULL with errno set on failure. */
char *const *command_pipes_open(struct command_pipes *pipes, struct run *run);
/* For a reader that is behind. It holds until command_pipes_close(). */
void command_pipes_pause(struct command_pipes *pipes, bool paused);
/* Passes on what is waiting, and then no more. */
void command_pipes_close(struct command_pipes *pipes);
