/* Answers a run's seccomp notifications. It lives in the run's init, in one thread that also runs
 * the watchdog, so it never blocks. It copies pointer arguments and makes the call itself.
 *
 * For SYSCALLS_BROKER, the process must be the run's ancestor, with its user, no capabilities and
 * the host's /proc. Its Landlock domain must allow what the run's does, writing in /proc and
 * /dev/pts, and TCP. */
#pragma once

#include "base/err.h"
#include "sandbox/broker/config.h"
#include "sandbox/limits/disk_notes.h"

#include <poll.h>
#include <stdint.h>

struct broker;

/* Takes `listener`, and lasts as long as the process. NULL, with errno set, on failure. */
struct broker *broker_new(int listener, const struct broker_config *config);
/* Answers one notification; call it when the listener is readable. */
void broker_answer(struct broker *broker);
/* What else it waits for: DNS queries, and the proxy's verdicts. `broker` may be NULL. Call
 * broker_serve() after each poll of those. */
enum { BROKER_WAITS = 2 };
void broker_wait(const struct broker *broker, struct pollfd fds[BROKER_WAITS], int *timeout_ms);
void broker_serve(struct broker *broker, const struct pollfd fds[BROKER_WAITS]);
/* As if the run had resolved them. Each is followed by a space. `broker` may be NULL. */
void broker_learn_names(struct broker *broker, char *names);
/* A socket that is connected to one of the run's own listeners, or a negative errno. */
int broker_dial(struct broker *broker, int family, uint16_t port);
/* The memory that the run holds in memfds and shared anonymous mappings, mapped or not. */
uint64_t broker_shared_bytes(struct broker *broker, const struct tree_list *members);
/* They last, and stay up to date, for the broker's life. */
const struct disk_notes *broker_disk_notes(const struct broker *broker);
