/* All that threads and images need of one kind of processor. x86_64.c and arm64.c each define it.
 * Nothing here takes a lock, allocates, or touches errno. */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define MACHINE_FEATURE_WORDS 8
#define MACHINE_STUB_MAX 16

/* As ELF numbers it. */
extern const uint32_t machine_number;
/* What the C library gives rseq(). */
extern const uint32_t machine_rseq_signature;

/* A system call. A failure is a negative errno. */
long machine_call(long number, long a, long b, long c, long d, long e, long f);
uintptr_t machine_thread_pointer(void);

/* What code that has already chosen its instructions, and saved registers, rely on. */
void machine_describe(uint64_t features[MACHINE_FEATURE_WORDS]);
/* The registers that a process must ask the kernel for before it uses them. */
uint64_t machine_granted_registers(void);
long machine_request_registers(uint64_t granted);

/* Signals. `info` and `context` are a handler's arguments. */

/* For sa_restorer. */
void machine_signal_return(void);
uintptr_t machine_interrupted_at(const void *context);
/* Goes on where the signal came, with every register, the mask and the alternate stack. The caller
 * need not be the thread that took it. */
_Noreturn void machine_leave_handler(siginfo_t *info, void *context);

/* The vDSO's functions, up to one with no name, and the system call that does the work of each. */
extern const struct machine_vdso_call {
    const char *name;
    const char *version;
    long number;
} machine_vdso_calls[];
/* Writes a function that makes that call. */
void machine_write_stub(void *at, long number);

/* Replacing the address space. */

struct machine_step {
    long number;
    long arguments[6];
    long expected;
};

struct machine_script {
    const struct machine_step *steps; /* up to one whose number is negative */
    /* Taken in place of the rest, once a step gives another result. The last must not return. */
    const struct machine_step *on_failure;
    /* After the last step, entry(argument) is called on that stack. */
    uintptr_t thread_pointer;
    uintptr_t stack_top;
    uintptr_t entry;
    uintptr_t argument;
};

/* The code of `void follow(const struct machine_script *)`. It runs at any address, and uses no
 * memory but the script's, and no stack. */
extern const char machine_follow_start[], machine_follow_end[];

/* Where return addresses are signed, the keys are new in each program, and so no restored stack
 * would pass. No function that is running at this call may ever return. */
static inline __attribute__((always_inline)) void machine_stop_signing(void)
{
#ifdef __aarch64__
    enum { SET_ENABLED_KEYS = 60, ADDRESS_KEYS = 0xf };
    register long x8 __asm__("x8") = SYS_prctl, x0 __asm__("x0") = SET_ENABLED_KEYS;
    register long x1 __asm__("x1") = ADDRESS_KEYS, x2 __asm__("x2") = 0;
    register long x3 __asm__("x3") = 0, x4 __asm__("x4") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
#endif
}

/* The assembly spells these out. */
_Static_assert(sizeof(struct machine_step) == 64, "a step is eight words");
_Static_assert(offsetof(struct machine_script, argument) == 40, "a script is six words");
