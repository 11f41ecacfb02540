/* What a session is using at this moment. */
#pragma once

#include "session/session.h"

/* Answers {cpu_us, memory_bytes, disk_bytes}: its CPU time so far, its processes' own memory, and
 * the space taken in its workspace. */
int session_read_gauges(struct session *session, struct session_reply reply, struct err *err);
