/* Python interpreters beside a session's own, each with a name and variables of its own. They share
 * its files and its limits, and take their steps in turn with it. No mark holds them. */
#pragma once

#include "run/request.h"
#include "session/reply.h"

#define KERNELS_MAX 16

struct session_parts;
struct kernels;

struct kernels *kernels_new(const struct session_parts *parts);
/* Once the session's gate is empty. Accepts NULL. */
void kernels_free(struct kernels *kernels);

/* It starts at its first step, in `folder`. Does nothing if there is one of that name. ERR_BUSY if
 * there are too many. */
int kernels_add(struct kernels *kernels, const char *name, const char *folder, struct err *err);
bool kernels_have(const struct kernels *kernels, const char *name);
size_t kernels_count(const struct kernels *kernels);
/* Kills it, and gives no answer. A NULL `name` is the session's own, which the next step starts
 * afresh. ERR_BUSY during a step. */
int kernels_end(struct kernels *kernels, const char *name, struct session_reply reply,
                struct err *err);

/* For the session: its parts, as a step in the request's interpreter has them. NULL on failure. */
const struct session_parts *kernels_lend(struct kernels *kernels, const struct request *request,
                                         struct err *err);
