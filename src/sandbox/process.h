/* Processes and their privileges. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CAPABILITY(number) ((uint64_t)1 << (number))

/* fork(), into the new namespaces that `flags` names. */
pid_t process_clone(unsigned long flags);
int process_open(pid_t pid);
int process_signal(int pidfd, int signal);
/* The pid that a pidfd has in the /proc at `proc_fd`, or 0. */
pid_t process_pid(int proc_fd, int pidfd);
/* Blocks SIGCHLD, and returns a descriptor that is readable when a child has ended. */
int process_watch_children(struct err *err);
void process_clear_watch(int watch_fd);

bool process_has_capabilities(uint64_t wanted);
/* Stops or resumes the use of these, in this thread. */
int process_suspend_capabilities(uint32_t chosen, bool suspended);
/* Has it no capability, and no way to gain one? */
bool process_is_powerless(void);
/* Drops all others, and for good: exec gives none back. */
int process_keep_capabilities(uint64_t kept, struct err *err);
/* Maps one user and group in the user namespace of `process`, a name in the /proc at `proc_fd`. */
int process_map_ids(int proc_fd, const char *process, uid_t inner_uid, uid_t uid, gid_t inner_gid,
                    gid_t gid, struct err *err);
