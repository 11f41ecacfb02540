/* A terminal of a sandbox's own. A run never holds its user's: what it does to this one, it does to
 * nobody but itself. Failures are negative errnos. */
#pragma once

#include <stdint.h>

struct pty_size {
    uint16_t columns;
    uint16_t rows;
};

enum pty_end {
    PTY_OUTER, /* where keys are typed and output is read; it does not block */
    PTY_INNER, /* the program's */
    PTY_ENDS,
};

/* For the sandbox's init, so that the terminal is in the sandbox's /dev/pts, and its user's. The
 * engine asks for it with errand_open_pty(). */
int pty_open(int ends[PTY_ENDS]);
/* On either end. The job in the foreground gets SIGWINCH. */
int pty_resize(int fd, struct pty_size size);
/* For the leader of a session that has no terminal: makes `inner` that, and its standard streams.
 */
int pty_adopt(int inner);
