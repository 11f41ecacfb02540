/* What a sandbox is told: its variables, the program to become, and the code to run. */
#pragma once

#include "run/run.h"

struct briefing {
    struct strlist early; /* over the pool's `early`, for a Python that starts now */
    struct strlist late;  /* over those, for any program; the runner sets them after its verdict */
    char *site;           /* a folder of installed packages, or NULL */
};

#define AUTO_BRIEFING CLEANUP(briefing_free) struct briefing

/* `env` and `inherited` are a request's. */
struct briefing briefing_new(const struct sandbox *sandbox, const struct strlist *env,
                             const struct strlist *inherited);
void briefing_free(struct briefing *briefing);
/* Can a request with these variables take a fork of a template? */
bool briefing_suits_template(const struct strlist *env);

/* Tells a warm sandbox its pool's variables and validator's lists, to prepare while it waits. */
void briefing_expect(struct sandbox *sandbox);

/* Wakes a spare that has been waiting, so that it is up by the time that its request is written. */
void briefing_rouse(struct sandbox *sandbox);

/* Each adds frames for the channel. */

/* Makes a cold sandbox this program. */
void briefing_add_program(const struct briefing *briefing, const struct sandbox *sandbox,
                          const struct strlist *argv, struct buf *frames);
/* Makes it the Python runner, which a warm one already is. */
void briefing_add_runner(const struct briefing *briefing, const struct sandbox *sandbox,
                         struct buf *frames);
/* Inside a frame: `env` and `site`. */
void briefing_add_variables(const struct briefing *briefing, struct buf *frames);
/* Inside a frame: `validator` and its lists. */
void briefing_add_validator(const struct policy *policy, bool only, struct buf *frames);
