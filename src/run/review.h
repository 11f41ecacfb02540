/* What can be judged of a program before it has a sandbox: its command, and a shell script's text.
 * Python is validated inside, by its own interpreter. */
#pragma once

#include "run/program.h"
#include "run/transcript.h"

/* Does allowed_commands let it start? "python3" stands for the setup's interpreter. */
bool review_allows_command(const struct pool_setup *setup, const char *command);
/* Is there an interpreter, and may it start? */
bool review_allows_python(const struct pool_setup *setup);
/* Adds findings, and returns whether they reject the program. */
bool review_program(const struct program *program, struct transcript *transcript);
/* What a cell's magics would start, as the pairs of the supervisor's verdict name it: `shell` is
 * "LINE:SCRIPT", and `program` is "LINE:NAME...", of which names one must be allowed. Adds
 * findings, and returns whether they reject the program. */
bool review_magics(const struct program *program, struct bytes pairs,
                   struct transcript *transcript);
/* Adds what the caller should know of the policy's walls. */
void review_add_warnings(const struct program *program, struct transcript *transcript);
