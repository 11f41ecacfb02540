/* The interpreter with its threads stopped and its descriptors noted: what a mark and an image both
 * begin with. From standstill_begin() to standstill_end(), raw.h says what may be called. */
#pragma once

#include "guest/native/descriptors.h"
#include "guest/native/threads.h"

#include <Python.h>

struct standstill {
    int link;      /* to the engine; in the fork, the fork's own takes this number */
    int fork_link; /* which standstill_fork() closes */
    int image;     /* where the fork is to write one, or -1; likewise closed */
    uintptr_t avoid;
    size_t avoid_len; /* as for threads_stop() */

    uint64_t signal_mask;
    struct threads threads;
    struct descriptors descriptors;
    struct buf frame; /* for whatever is being said */
};

/* With the fields before `signal_mask` set. After a failure, call standstill_refuse(). */
int standstill_begin(struct standstill *still, struct err *err);
/* Tells the engine why there will be no fork, and goes on. Returns None. */
PyObject *standstill_refuse(struct standstill *still, const struct err *err);

/* True in the fork. The other side returns only once the engine has more to say, if there are
 * threads: until then it may be copying the files that they write. */
bool standstill_fork(struct standstill *still);
/* Forks so that the fork is the supervisor's child. True there, where `fd` has become the link. */
bool standstill_fork_again(const struct standstill *still, int fd);

/* Begins the frame with which a fork announces itself. */
void standstill_begin_frame(struct standstill *still, const char *type);
/* The process ends if the engine has hung up. */
void standstill_send(struct standstill *still);
/* Answers a request of an unknown type, on the descriptor that came with it. */
void standstill_decline(struct standstill *still, int fd);
/* In a fork: tells the engine why it can't go on. */
_Noreturn void standstill_give_up(struct standstill *still, const struct err *err);

/* In the process that began it. Returns None. */
PyObject *standstill_end(struct standstill *still);
/* In a copy that is to be the session's interpreter: brings the threads back. `answer` is a frame
 * in the making, which is freed, and returned for Python to unpack. */
PyObject *standstill_go_on(struct standstill *still, struct buf *answer);
