/* Calls that name a process. Whatever is not the run's does not exist for it.
 *
 * A pid can pass to another process between our check and the caller's call. So a call continues
 * only when it names the caller itself, whose pid stays for as long as it waits. */
#pragma once

#include "sandbox/broker/call.h"

#include <signal.h>

pid_t call_process(struct call *call);
long call_signal_member(struct call *call, pid_t pid, int signal, siginfo_t *info);
long broker_kill(struct call *call);
long broker_tkill(struct call *call);
long broker_tgkill(struct call *call);
long broker_sigqueue(struct call *call);
long broker_pidfd_open(struct call *call);
long broker_pidfd_send_signal(struct call *call);
long broker_set_owner(struct call *call);
long broker_setsid(struct call *call);
long broker_setpgid(struct call *call);
long broker_set_priority(struct call *call);
long broker_set_schedule(struct call *call);
long broker_prlimit(struct call *call);
