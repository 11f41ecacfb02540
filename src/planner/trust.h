/* Where a policy has secrets or rules, makes its runs trust the proxy's authority beside the
 * host's usual ones. */
#pragma once

#include "planner/indexes/indexes.h"
#include "planner/view.h"

#define VIEW_AUTHORITY "authority.pem"
#define VIEW_AUTHORITIES "authorities.pem"
#define VIEW_KEYSTORE "authorities.jks"

/* Adds those three files to `zone`, and makes `for_proxy` a frame {key, certificate, roots}. Does
 * nothing if no host's TLS is to be ended. */
int trust_add(struct plan *zone, const struct policy *policy, const struct indexes *indexes,
              struct path_watch *watch, struct buf *for_proxy, struct err *err);
/* Points every client that we know at those files, in `own_dir`. Some read these as they load. */
void trust_environment(const char *own_dir, struct strlist *env);
/* The same for those whose variables are set for other ends too. */
void trust_late_environment(const char *own_dir, struct strlist *env);
