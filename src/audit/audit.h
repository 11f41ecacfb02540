/* The audit log, as the engine writes it.
 *
 * No call on the loop waits. A small record for a file that is ready is written within the call;
 * all else waits its turn for a worker. Each callback is called once, on the loop, and may be
 * called within the call. */
#pragma once

#include "audit/facts.h"
#include "base/err.h"
#include "io/workers.h"
#include "policy/policy.h"

struct audit;
struct audit_ticket;

/* These two may wait, and are for a worker. */

/* Opens the sink that the policy names, and records as `interrupted` whatever a killed engine left
 * in flight there. The sink "off" opens too, and keeps nothing. */
int audit_open(const struct policy *policy, struct workers *workers, struct audit **out,
               struct err *err);
/* Adds the paths of the log and of all that belongs to it, which no run may write. */
void audit_paths(const struct audit *audit, struct strlist *paths);

/* With no ticket, `err` says why, and the request must not run. */
typedef void audit_begun(void *context, struct audit_ticket *ticket, const struct err *err);
/* The record is borrowed, and has no link where the sink is "off". With none, `err` says why. */
typedef void audit_written(void *context, json_t *record, const struct err *err);

/* Notes that a request is in flight. Its code is borrowed until `begun` is called. */
void audit_begin(struct audit *audit, const struct audit_request *request, audit_begun *begun,
                 void *context);
/* Writes the record, and frees the ticket whatever happens. After a failure the record is kept, and
 * audit_begin() fails until the sink has taken it. */
void audit_finish(struct audit_ticket *ticket, const struct audit_outcome *outcome,
                  audit_written *written, void *context);
/* Records an action that has already happened, and so can't be refused. Its code is short, and is
 * not stored. If the sink fails, the record is kept as by audit_finish(). */
void audit_note(struct audit *audit, const struct audit_request *request,
                const struct audit_outcome *outcome);

/* Every ticket must have been finished. The log closes after its last record, which
 * workers_finish() waits for. Accepts NULL. */
void audit_close(struct audit *audit);
