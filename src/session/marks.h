/* Checkpoints and rollbacks, as session/session.h describes them. */
#pragma once

#include "session/parts.h"

int marks_checkpoint(const struct session_parts *parts, struct session_reply reply,
                     struct err *err);
int marks_rollback(const struct session_parts *parts, const char *mark, struct session_reply reply,
                   struct err *err);
