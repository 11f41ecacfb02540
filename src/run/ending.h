/* How a run ended, and what that is called: its status, its limit, and the sentence for its model.
 */
#pragma once

#include "pool/meter.h"
#include "run/program.h"
#include "run/transcript.h"

enum stop { STOP_NONE, STOP_TIMEOUT, STOP_CANCELLED };

/* A session's background process has lasted through other runs, so what its box has counted and
 * noted meanwhile need not be its own. */
struct background_end {
    bool applies;
    bool may_be_a_limit; /* it was killed, and not by its caller */
    bool leaves_network; /* to a step that is running, whose record will have it */
};

/* As the run's driver saw it. */
struct run_end {
    struct err fault;    /* our own failure or the host's, if it has any text */
    struct err obstacle; /* something in the workspace kept it from starting */
    const char *limit;   /* one that the box's counts don't show */
    int exec_errno;      /* the program could not be executed */
    int status;          /* a wait status, or -1 */

    /* For a session's step. */
    const char *postscript; /* added to any message */
    json_t *extra;          /* more fields for the result */
    uint64_t unseen_cpu_us; /* its own account, where no cgroup counts */
    uint64_t peak_bytes;
    bool files_undone;
    struct background_end background;
};

/* All that is known, taken from the box while it was still there. */
struct ending_facts {
    const struct program *program;
    const struct run_end *end;
    bool rejected;
    enum stop stopped;
    bool failed;

    bool had_box; /* one that was ready; what follows is zero otherwise */
    struct usage usage;
    enum overrun overrun;
    bool crowded;
    bool is_full;
    bool is_lost;      /* a helper process of ours was killed */
    bool host_is_full; /* the program was refused space, and not by our limit */
    const char *inferred_limit;
    const char *hint; /* the first denial's */
};

struct run_verdict {
    const char *status;
    const char *limit;  /* NULL unless that is the status */
    struct buf message; /* the caller frees it */
    bool own_end;       /* the wait status is the program's own doing */
};

/* Could a program with this wait status have been killed by someone else? */
bool ending_may_be_a_kill(int status);
struct run_verdict ending_judge(const struct ending_facts *facts,
                                const struct transcript *transcript);
/* The limit behind an overrun, in words: "disk space (512MiB)". The caller frees it. */
char *ending_name_overrun(enum overrun overrun, const struct limits *limits);
