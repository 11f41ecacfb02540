/* A session's lasting shells, by name. One comes to be with its first command. */
#pragma once

#include "run/run.h"
#include "session/reply.h"

struct session_parts;
struct shells;

struct shells *shells_new(const struct session_parts *parts);
/* Once the session's gate is empty. */
void shells_free(struct shells *shells);

/* As session_submit(). ERR_BUSY while that shell has another command. */
int shells_submit(struct shells *shells, const struct request *request,
                  const struct run_hooks *hooks, struct run **out, struct err *err);
/* Kills it and its jobs, if there is one. ERR_BUSY likewise. */
int shells_close(struct shells *shells, const char *name, struct err *err);
size_t shells_count_running(const struct shells *shells);

/* Has each put its state among the box's files, and adds the names of those that did. The lists are
 * borrowed until the reply, which never fails. */
void shells_save(struct shells *shells, struct strlist *names, struct strlist *warnings,
                 struct part_reply reply);
/* For a new session that has been given such files. The names may be hostile. */
void shells_inherit(struct shells *shells, const struct strlist *names);
