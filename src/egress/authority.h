/* The certificate authority with which the proxy ends a run's TLS. It exists only in memory, and
 * can vouch for no hosts but those that it was made for. */
#pragma once

#include "base/err.h"
#include "base/frame.h"

#define AUTHORITY_PROCESS_NAME "fumehood-ca"
#define AUTHORITY_MAX (4 * MIB)

/* Each holds a frame: {host*, roots, server?}, and then {key, certificate, keystore, server?}. The
 * certificate is PEM, and the keystore is Java's form of it and the roots together. */
enum { AUTHORITY_FD_ORDER, AUTHORITY_FD_ANSWER, AUTHORITY_FD_COUNT };

/* Puts the answer in `made`, from which `out` borrows. `hosts` are as in network.allow. The same
 * order usually gets the same authority, so that policies can share a zone. It waits for a process,
 * so it is for a worker. */
int authority_get(const struct strlist *hosts, struct bytes roots, struct buf *made,
                  struct frame *out, struct err *err);
/* For selftest: a new authority that no run trusts. Its `server` is the key and the certificate of
 * a server on localhost, as PEM. */
int authority_make_canary(struct buf *made, struct frame *out);
