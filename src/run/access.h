/* A caller's reach into a single run while it goes on: its terminal, and its ports. The caller
 * makes it, names it in the request, and frees it once the run has ended. */
#pragma once

#include "run/ports.h"

struct access;

/* With a size, the run gets a terminal in place of its three streams. `opened`, which may be NULL,
 * is called when its program has been started. */
struct access *access_new(const struct pty_size *terminal, void (*opened)(void *context),
                          void *context);
/* Accepts NULL. */
void access_free(struct access *access);
/* False for NULL. */
bool access_has_terminal(const struct access *access);
/* At any time. */
void access_resize(struct access *access, struct pty_size size);
/* As ports_connect(), or NULL before the run's start and after its end. */
struct errand *access_connect(struct access *access, uint16_t port, errand_done *done,
                              void *context);

/* For the run's driver. */

/* Takes the ends that errand_open_pty() gave, for a cold box that has not been told what to run. */
int access_give_terminal(const struct access *access, struct box *box, int ends[PTY_ENDS]);
void access_open(struct access *access, const struct ports_owner *owner);
/* After the last of its output. The box lets go of the caller's `input_fd`. */
void access_close(struct access *access);
