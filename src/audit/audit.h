/* The audit log, as the engine writes it. */
#pragma once

#include "audit/facts.h"
#include "base/err.h"
#include "base/strlist.h"
#include "policy/policy.h"

struct audit;
struct audit_ticket;

/* Opens the sink that the policy names, and records as `interrupted` whatever a killed engine left
 * in flight there. The sink "off" opens too, and keeps nothing. */
int audit_open(const struct policy *policy, struct audit **out, struct err *err);
void audit_close(struct audit *audit);
/* Adds the paths of the log and of all that belongs to it, which no run may write. */
void audit_paths(const struct audit *audit, struct strlist *paths);

/* Notes that a request is in flight. If this fails, the request must not run. */
int audit_begin(struct audit *audit, const struct audit_request *request,
                struct audit_ticket **ticket, struct err *err);

/* Writes the record, and frees the ticket whatever happens. After a failure, audit_begin() fails
 * until the sink takes records again. If `record` is not NULL it gets the record, without the
 * chain's link where the sink is "off". */
int audit_finish(struct audit *audit, struct audit_ticket *ticket,
                 const struct audit_outcome *outcome, json_t **record, struct err *err);

/* Records what has already happened, and so can't be refused. If the sink does not take the record
 * now, it waits, as after a failure of audit_finish(). */
void audit_note(struct audit *audit, const struct audit_request *request,
                const struct audit_outcome *outcome);
