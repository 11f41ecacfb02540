/* A request's standard input as a regular file in memory, whose size a program can ask.
 *
 * Its pages are the engine's, and no limit of the run counts them. So the run can neither write to
 * it nor extend it, and it is emptied when it is freed, whoever still holds it. */
#pragma once

#include "run/request.h"
#include "sandbox/plan.h"

struct input_file;

/* On any thread. Leaves `*out` NULL where a pipe or a terminal is to carry the input. */
int input_file_make(const struct request *request, const struct plan_settings *settings,
                    struct input_file **out, struct err *err);
/* A new descriptor, or a negative errno. */
int input_file_open(const struct input_file *file);
/* On any thread. Accepts NULL. */
void input_file_free(struct input_file *file);

/* A session's latest small inputs, for processes that outlive their steps. */
struct kept_inputs;

struct kept_inputs *kept_inputs_new(void);
/* Takes `*file`, which may be NULL, if it is small. That may empty the oldest. */
void kept_inputs_offer(struct kept_inputs *kept, struct input_file **file);
void kept_inputs_free(struct kept_inputs *kept);
