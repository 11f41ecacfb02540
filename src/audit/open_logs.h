/* The audit sinks that are open, each shared by every policy that names it alike. */
#pragma once

#include "audit/audit.h"

struct open_logs;

/* `workers` wait for the logs' sinks. They must outlast the logs, and close them. */
struct open_logs *open_logs_new(struct workers *workers);
/* Every log must have been released. */
void open_logs_free(struct open_logs *logs);

/* Holds and returns the policy's log; NULL if it is not open. */
struct audit *open_logs_find(struct open_logs *logs, const struct policy *policy);
/* As audit_open(), and so for a worker. */
int open_logs_open(const struct open_logs *logs, const struct policy *policy, struct audit **out,
                   struct err *err);
/* Takes over what that gave for the policy, and answers as open_logs_find() then does. */
struct audit *open_logs_add(struct open_logs *logs, struct policy *policy, struct audit *opened);
/* Closes it after its last holder. Accepts NULL. */
void open_logs_release(struct open_logs *logs, const struct audit *audit);
/* Those that are open stay with their holders, and are not found again. */
void open_logs_retire(struct open_logs *logs);
