#pragma once

#include <stdint.h>
#include <sys/time.h>

/* Monotonic. */
uint64_t clock_us(void);
uint64_t clock_ms(void);
/* The CPU time that this thread has used. */
uint64_t clock_work_us(void);
struct timeval clock_interval(uint64_t ms);

/* The time now in RFC 3339, UTC, with milliseconds. */
#define CLOCK_STAMP_SIZE 32
void clock_stamp(char out[CLOCK_STAMP_SIZE]);
