/* A tar archive into a place of a session. Its entry "." is that place, whatever kind it is.
 *
 * Each file arrives whole or not at all, and with its mode, but for the setuid, setgid and sticky
 * bits. A folder that is there stays as it is, and a new one is always open to its owner. These
 * block, and the caller acts as the run. */
#pragma once

#include "session/paths.h"

struct unpack;

/* Borrows the place. */
struct unpack *unpack_new(const struct place *place);
/* Removes a file that is not yet whole. */
void unpack_free(struct unpack *unpack);

/* After a failure, which says what is in place, it can only be freed. */
int unpack_feed(struct unpack *unpack, struct bytes data, bool is_last, struct err *err);
/* The most space that it has taken since the last call. */
uint64_t unpack_take_charge(struct unpack *unpack);
