/* Arithmetic on amounts, which stops at zero and at UNLIMITED. */
#pragma once

#include <stdint.h>

static inline uint64_t amount_above(uint64_t value, uint64_t floor)
{
    return value > floor ? value - floor : 0;
}

static inline uint64_t amount_least(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static inline uint64_t amount_most(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

static inline uint64_t amount_sum(uint64_t one, uint64_t other)
{
    return one + amount_least(other, UINT64_MAX - one);
}
