/* Takes secrets' values out of what a server sends, wherever the pieces of it happen to end.
 *
 * A run can see what is held back. Were that exactly the start of a value, a run could have a
 * server send guesses, and so learn the value a byte at a time. So it depends on the first three
 * bytes alone: what follows those waits until it is as long as the value, or has a line's end. */
#pragma once

#include "egress/secrets.h"

/* A zeroed one passes everything. */
struct scrub {
    struct scrub_pattern *patterns;
    size_t count;
    struct buf held;
};

/* The value as it is, and as JSON, URLs and base64 spell it. What is known already is not added. */
void scrub_add_secret(struct scrub *scrub, const struct secret *secret);
/* One more text, until the next call: Basic credentials as they were sent. */
void scrub_set_credentials(struct scrub *scrub, struct bytes sent, struct bytes instead);
void scrub_free(struct scrub *scrub);

/* Adds to `out` all of `data` that is safe so far. With `last`, nothing can continue it. */
void scrub_pass(struct scrub *scrub, struct bytes data, bool last, struct buf *out);
/* The same for a text apart, in the middle of the others. */
void scrub_whole(const struct scrub *scrub, struct bytes text, struct buf *out);
