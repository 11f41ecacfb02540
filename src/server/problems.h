/* Counts of the problem documents that were sent, by status. */
#pragma once

#include "base/buf.h"
#include "http/connection.h"

/* Release it with free(). */
struct problems;

struct problems *problems_new(void);
void problems_count(struct problems *problems, int status);
/* Says so, but not for each of a flood. */
void problems_log_shortage(struct problems *problems, const char *cause);
/* Likewise, of a caller who was not let in. `why` must hold nothing that the caller sent. */
void problems_log_stranger(struct problems *problems, const struct connection *connection,
                           const char *why);
void problems_write_metrics(const struct problems *problems, struct buf *text);
