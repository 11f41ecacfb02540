/* Gives each name that the policy allows a stand-in address, and finds the name again when the run
 * connects to that. Nothing is asked of any other machine, and none of this is a wall: the proxy
 * checks the destination afresh.
 *
 * The address is a hash of the name, so it is the same in every sandbox. */
#pragma once

#include "sandbox/broker/call.h"

/* Reserved, and never routed. */
#define STAND_IN_RANGE "248.0.0.0/6"
#define STAND_IN_FIRST 0xf8000000U
#define STAND_IN_MASK 0xfc000000U

struct names *names_new(const struct broker_config *config);
/* In the host's byte order: a stand-in, INADDR_LOOPBACK, or 0 for a name that does not resolve,
 * which is reported if `tell` is set. */
uint32_t names_resolve(struct names *names, const char *asked, bool tell);
/* For a name that another sandbox resolved. It is hostile input too. */
void names_learn(struct names *names, const char *name);
/* Borrowed until the next call. NULL if no name is known to have that stand-in. */
const char *names_find(const struct names *names, uint32_t stand_in);

/* Answers BROKER_RESOLVE. */
long broker_resolve(struct call *call);
