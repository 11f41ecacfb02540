/* The seccomp filters, compiled when the project is built. Filters stack, and the strictest answer
 * wins, so a template loads the base and each of its forks adds the rest. */
#pragma once

#include "base/err.h"
#include "sandbox/filters/mapping_size.h"

#include <stdbool.h>

enum {
    /* The allowlist. It lets setns() through, which a template needs. Never sends notifications. */
    SYSCALLS_BASE = 1 << 0,
    /* Closes setns(), openat2() and the setgid bit, and keeps the run off pid 1's limits and
     * priority. Every run has it. */
    SYSCALLS_SEAL = 1 << 1,
    /* In the same filter as that: chmod() with the setgid bit goes to the broker instead, which
     * sets it on folders alone. */
    SYSCALLS_SETGID = 1 << 8,
    /* No memory cgroup: memfd_create() and shared anonymous mmap() go to the broker, which counts
     * them, and the run can't make itself undumpable to hide from the watchdog. */
    SYSCALLS_METER = 1 << 2,
    /* A command allowlist: no memfd_create(), since Landlock lets a memfd be executed. */
    SYSCALLS_NO_MEMFD = 1 << 3,
    /* The landlock level: what Landlock does not cover is refused, or goes to the broker. */
    SYSCALLS_BROKER = 1 << 4,
    /* The egress proxy's allowlist, which is loaded alone. */
    SYSCALLS_PROXY = 1 << 5,
    /* The same for the helper that speaks TLS for the service. */
    SYSCALLS_BRIDGE = 1 << 16,
    /* In place of SYSCALLS_METER where there can be no broker: what it would count is refused, but
     * for shared anonymous mappings of up to SYSCALLS_SMALL_MAPPING_BYTES. */
    SYSCALLS_RATION = 1 << 6,
    /* A limit on host folders: the broker hears of the calls that would leave the kernel's count of
     * what the run has written short. */
    SYSCALLS_NOTE = 1 << 7,
    /* A proxy, and a network of the run's own: the broker hears of each connect(). */
    SYSCALLS_DIRECT = 1 << 14,
    /* A proxy, with SYSCALLS_BROKER: the broker makes what stands in for a UDP socket. */
    SYSCALLS_LOOKUP = 1 << 15,
    /* An overlay: the broker hears of each rename, and makes a folder ready for it. */
    SYSCALLS_RENAME = 1 << 9,
    /* Namespaces that may be lent again: the broker hears of each call that uses them. */
    SYSCALLS_USE = 1 << 12,
};

/* Loads one filter that has all the parts in `parts`. Needs no_new_privs. `*listener` gets the
 * broker's descriptor, or -1 if the filter sends no notifications. With a NULL `listener`, all that
 * a broker would decide is refused. Makes only system calls. */
int syscalls_load(unsigned parts, int *listener, struct err *err);

/* Does the kernel answer this process as SYSCALLS_BASE and SYSCALLS_SEAL do? */
bool syscalls_are_sealed(void);
/* The kernel allows one listener among all of a process's filters. Does an ancestor have it? */
bool syscalls_listener_is_taken(void);
