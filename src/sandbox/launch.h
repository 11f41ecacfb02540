/* The last step of a cold start: a process that is already confined waits to be told what to be. */
#pragma once

#include "base/buf.h"

/* The most that a program's arguments and environment may take, in bytes and in number. */
#define LAUNCH_FRAME_MAX (4 * MIB)
#define LAUNCH_STRINGS_MAX 16384

/* Reads one `exec` frame {arg*, env*, channel} from CHANNEL_FD, and executes it; with `channel` the
 * program keeps that descriptor. If it can't, it answers `exec_failed` {errno}, and exits. With
 * `supervise_brokered`, 0 or 1, it becomes sandbox/plain_supervisor.h instead.
 *
 * A `terminal` frame may come first, with the inner end of a pty, which becomes the program's. If
 * that fails, the answer is `no_terminal` {errno}. */
_Noreturn void launch(void);
/* For a fork of a template: makes the file that comes with the next frame its standard input, or
 * says why not, and exits. */
void launch_take_input(void);
