/* Sessions among several replicas.
 *
 * A session's id starts with the address of the replica that holds it, sealed with a key that only
 * replicas have. Any replica passes a request on to that address, and to no other: a client can't
 * make up an id that opens. The tenant's token is not passed on, since the address may have gone to
 * something else by then; a pass that is good for that one session, for a short time, goes in its
 * place. */
#pragma once

#include "http/listener.h"
#include "service/service.h"

/* Release it with free(). NULL is a server on its own, and each function takes that too. */
struct replica;

/* Do this config and --replica-address, which is AF_UNSPEC if there is none, go together? */
int replica_check(const union address *address, const struct config *config, struct err *err);
struct replica *replica_new(const union address *address, const struct service *service);

/* For a new session of this tenant; NULL on a server that is on its own. The caller frees it. */
char *replica_id_prefix(const struct replica *replica, const struct tenant *tenant);
/* If another replica holds this session: its address, and an Authorization for one request there,
 * which the caller frees. Otherwise NULL. `holder` is the prefix of the one that has resumed it, or
 * NULL. */
char *replica_pass_for(struct replica *replica, const struct tenant *tenant, const char *session_id,
                       const char *holder, union address *address);
uint64_t replica_count_passes(const struct replica *replica);
/* Checks another replica's pass, and gives the session that it is good for. It sets `why` only for
 * a true pass whose time is over. */
struct tenant *replica_authenticate(const struct replica *replica, const char *authorization,
                                    char **session_id, const char **why);
