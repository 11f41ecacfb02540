/* Takes threads across a fork, or into an image. Each is signalled into a handler, where it notes
 * how to go on and waits. All of that lies in memory, so a copy of the memory can start it anew.
 *
 * A thread that comes back keeps the id that the C library has noted for it, though the kernel
 * gives it another: a recursive mutex that it holds, such as SQLite's, knows it by the old one. */
#pragma once

#include "guest/native/raw.h"

struct stopped_thread;

struct threads {
    struct stopped_thread *first;
    size_t count;
};

/* Once, before any of the others. False if this kernel or C library does not tell enough. */
bool threads_prepare(void);

/* Stops every thread but the caller, which has all signals blocked. None stops at an address in
 * [avoid, avoid + avoid_len). After a failure all are running. See raw.h for what may follow. */
int threads_stop(struct threads *threads, uintptr_t avoid, size_t avoid_len, struct err *err);
/* In the process that stopped them. */
void threads_release(const struct threads *threads);

/* A fork that runs no library's handlers, since nothing is lost in it. */
long threads_fork(void);
/* The caller, its process's only thread, goes on in a new process, and the old one ends. The memory
 * is handed over, and not copied. */
int threads_change_process(void);
/* For the one thread of a restored image, as threads_fork() does for its own. */
void threads_adopt_caller(void);
/* Before the caller's memory is replaced: the kernel is to write to none of it. */
int threads_disown_caller(void);

/* Uses up process ids until the next is above those that the stopped threads keep, if it is near.
 */
void threads_skip_ids(const struct threads *threads);
bool threads_keep_id(const struct threads *threads, pid_t id);
/* Uses up one, and returns it. */
long threads_use_id(void);

/* In a copy of the memory: starts them all. `frame` gets a `thread` for each, "OLD:NEW", with the
 * kernel's ids. After a failure none has run, and the process must end. */
int threads_revive(const struct threads *threads, struct buf *frame, struct err *err);
