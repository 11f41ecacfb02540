/* Opens files of /proc for the run. Landlock can't grant a process's folder before the process
 * exists, and granting all of /proc would show the host's command lines. */
#pragma once

#include "sandbox/broker/call.h"

struct proc_files *proc_files_new(void);

/* Answers BROKER_READ_PROC. A process that is not the run's gives ENOENT. */
long broker_read_proc(struct call *call);
