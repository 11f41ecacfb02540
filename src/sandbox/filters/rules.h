/* The tables that the seccomp filters are compiled from. The generator runs on the build machine,
 * so a table may use only constants that are the same on every architecture that we support. */
#pragma once

#include <seccomp.h>
#include <stdint.h>

enum test {
    TEST_NONE,
    TEST_MASKED,  /* (argument & mask) == value */
    TEST_DIFFERS, /* (argument & mask) != value */
    TEST_ABOVE,
    TEST_OUTSIDE, /* the argument is none of the small numbers whose bits are set in `mask` */
};

struct condition {
    enum test test;
    unsigned argument;
    uint64_t mask;
    uint64_t value;
};

/* The kernel ignores the upper half of an int, so a test for equality has to as well. */
#define IS(argument, value) MASKED(argument, UINT32_MAX, value)
#define HAS(argument, bits) MASKED(argument, bits, bits)
#define HAS_ANY(argument, bits) DIFFERS(argument, bits, 0)
// clang-format off
#define MASKED(argument, mask, value) {TEST_MASKED, argument, mask, (uint32_t)(value)}
#define DIFFERS(argument, mask, value) {TEST_DIFFERS, argument, mask, value}
#define ABOVE(argument, value) {TEST_ABOVE, argument, 0, value}
#define OUTSIDE(argument, set) {TEST_OUTSIDE, argument, set}
// clang-format on
#define NONZERO(argument) ABOVE(argument, 0)
#define BIT(number) ((uint64_t)1 << (number))

#define ALLOW SCMP_ACT_ALLOW
#define NOTIFY SCMP_ACT_NOTIFY
#define REFUSE(code) SCMP_ACT_ERRNO(code)

struct rule {
    const char *why; /* for anything but ALLOW, the threat */
    uint32_t action;
    /* Names, with spaces between. "?name" is newer than some libseccomp that we build with; where
     * the name is unknown no stage has it, and the allowlist answers ENOSYS. */
    const char *calls;
    struct condition when[2]; /* both must hold; only the last may be other than TEST_MASKED */
};

/* One tree of rules, which ends with an empty one. Rules of a stage that differ in their action
 * must not overlap. What a stage allows goes on to the next. */
struct stage {
    const char *part; /* the constant of sandbox/syscalls.h that selects it */
    const struct rule *rules;
    uint32_t otherwise;
};

extern const struct rule base_calls[], base_arguments[], proxy_calls[], setgid_rules[];
extern const struct rule bridge_calls[], direct_rules[], lookup_rules[];
extern const struct rule seal_rules[], no_memfd_rules[], watched_rules[], meter_rules[],
    ration_rules[], broker_rules[], note_rules[], rename_rules[], use_rules[];
