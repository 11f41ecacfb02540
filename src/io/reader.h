/* Takes what a sandbox writes to one descriptor, as it comes. */
#pragma once

#include "base/buf.h"

#include <event2/event.h>

struct reader;

/* Must not free the reader. At the end of the stream it is called once more, with no data. */
typedef void reader_hook(void *context, struct bytes data);

/* Takes `fd`, which does not block, and closes it at the end of the stream. */
struct reader *reader_new(struct event_base *events, int fd, reader_hook *hook, void *context);
/* Each accepts NULL. */
void reader_free(struct reader *reader);
void reader_pause(struct reader *reader, bool paused);
/* Passes on what is waiting now, which includes the end if no writer is left. */
void reader_drain(struct reader *reader);
bool reader_has_ended(const struct reader *reader);
