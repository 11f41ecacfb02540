/* For code that runs while the process's other threads are stopped. One of them may hold any lock:
 * malloc's, the loader's, Python's. So such code calls nothing that could take one, which rules out
 * whatever guest/shim replaces too. A failure is a negative errno. */
#pragma once

#include "base/err.h"
#include "base/frame.h"
#include "guest/native/machine/machine.h"

#include <sys/stat.h>

/* raw(SYS_close, fd) */
#define raw(...) RAW_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define RAW_PADDED(number, a, b, c, d, e, f, ...)                                                  \
    machine_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* The kernel's own, and its size of a set of signals. */
struct raw_sigaction {
    void *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};
#define RAW_SIGSET_SIZE sizeof(uint64_t)

/* Returns the mask as it was. */
uint64_t raw_set_signal_mask(uint64_t mask);

/* A buffer that never moves, and costs only what is used of it. Without memory, it is overflowed.
 */
struct buf raw_buf(size_t max);
/* The same, but no fork or image has it. */
struct buf raw_scratch_buf(size_t max);
void raw_buf_free(struct buf *buf);
#define AUTO_RAW_BUF CLEANUP(raw_buf_free) struct buf
/* Adds a copy, followed by a NUL, and returns it. Its data is NULL if there is no room. */
struct bytes raw_keep(struct buf *buf, const void *data, size_t len);

void raw_close_at(const int *fd);
#define AUTO_RAW_FD CLEANUP(raw_close_at) int

int raw_open(const char *path, int flags);
int raw_stat(const char *path, struct stat *info);
int raw_write_all(int fd, const void *data, size_t len);
/* Can the byte be read without a fault? */
bool raw_is_readable(const void *address);
size_t raw_page_size(void);

/* These read /proc, through the broker where there is one. */
int raw_each_number(const char *folder, void (*take)(void *context, int number), void *context);
/* The listing's own descriptor is left out. */
int raw_each_descriptor(void (*take)(void *context, int number), void *context);
int raw_each_line(const char *path, void (*take)(void *context, const char *line), void *context);
/* The number that follows `key` in a line, or 0. */
uint64_t raw_field(const char *line, const char *key, int base);

/* As err_sys(), for that negative errno. */
int raw_fail(struct err *err, long code, const char *format, ...) PRINTF_LIKE(3, 4);
