/* Refusals, in each of the three forms that E2B's clients read. */
#pragma once

#include "server/call.h"

#define E2B_STREAM_TYPE "application/connect+json"

/* Two of Connect's codes that no status of ours stands for. */
#define E2B_STATUS_EXISTS 412
#define E2B_STATUS_DEADLINE 504
/* With "was not found" in its message, this tells a client that its sandbox has ended. */
#define E2B_STATUS_GONE 502
#define E2B_STATUS_NOT_OFFERED 501

/* {code: STATUS, message} */
api_dialect e2b_refuse_plainly;
/* Connect's, for a call with one answer. */
api_dialect e2b_refuse_call;
/* Connect's, for a call with a stream: the status is 200, and the last message has the error. */
api_dialect e2b_refuse_stream;

/* The last message of a stream; with a `status` of 0, of one that ended well. */
json_t *e2b_last_message(int status, const char *detail);
/* Makes a message of the text that starts at `mark`, after E2B_ENVELOPE_SIZE bytes of room. */
void e2b_seal_envelope(struct buf *text, size_t mark, int flags);
