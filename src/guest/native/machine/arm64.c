#include "guest/native/machine/machine.h"

#ifdef __aarch64__

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <ucontext.h>

enum { SME_GET_VL = 64, VECTOR_LENGTH = 0xffff };

const uint32_t machine_number = EM_AARCH64;
const uint32_t machine_rseq_signature = 0xd428bc00;

const struct machine_vdso_call machine_vdso_calls[] = {
    {"__kernel_clock_gettime", "LINUX_2.6.39", SYS_clock_gettime},
    {"__kernel_clock_getres", "LINUX_2.6.39", SYS_clock_getres},
    {"__kernel_gettimeofday", "LINUX_2.6.39", SYS_gettimeofday},
    {"__kernel_getrandom", "LINUX_2.6.39", SYS_getrandom},
    {0},
};

long machine_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

uintptr_t machine_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

static uint64_t vector_length(int question)
{
    long answer = machine_call(SYS_prctl, question, 0, 0, 0, 0, 0);
    return answer < 0 ? 0 : answer & VECTOR_LENGTH;
}

void machine_describe(uint64_t features[MACHINE_FEATURE_WORDS])
{
    memset(features, 0, MACHINE_FEATURE_WORDS * sizeof *features);
    features[0] = getauxval(AT_HWCAP) & ~(uint64_t)(HWCAP_EVTSTRM | HWCAP_SSBS);
    features[1] = getauxval(AT_HWCAP2);
    features[2] = vector_length(PR_SVE_GET_VL);
    features[3] = vector_length(SME_GET_VL);
    /* memset() has noted how much one instruction clears. */
    __asm__("mrs %0, dczid_el0" : "=r"(features[4]));
}

uint64_t machine_granted_registers(void)
{
    return 0;
}

long machine_request_registers(uint64_t granted)
{
    (void)granted;
    return 0;
}

uintptr_t machine_interrupted_at(const void *context)
{
    return ((const ucontext_t *)context)->uc_mcontext.pc;
}

/* The kernel's frame begins with the signal's details. */
void machine_leave_handler(siginfo_t *info, void *context)
{
    (void)context;
    register long x8 __asm__("x8") = SYS_rt_sigreturn;
    __asm__ volatile("mov sp, %0; svc 0" : : "r"(info), "r"(x8) : "memory");
    __builtin_unreachable();
}

/* It has no landing pad, so it is for memory that is not mapped with PROT_BTI. */
void machine_write_stub(void *at, long number)
{
    /* mov x8, #N; svc 0; ret */
    const uint32_t code[] = {0xd2800008 | (uint32_t)number << 5, 0xd4000001, 0xd65f03c0};
    memcpy(at, code, sizeof code);
}

__asm__(".pushsection .text\n"
        ".globl machine_signal_return, machine_follow_start, machine_follow_end\n"
        ".hidden machine_signal_return, machine_follow_start, machine_follow_end\n"
        ".balign 4\n"
        "machine_signal_return:\n"
        "    mov x8, #139\n" /* rt_sigreturn */
        "    svc 0\n"

        "machine_follow_start:\n"
        "    mov x19, x0\n"    /* the script */
        "    ldr x20, [x19]\n" /* the step */
        "    mov x21, #0\n"    /* has one failed? */
        "1:  ldp x8, x0, [x20]\n"
        "    tbnz x8, #63, 2f\n"
        "    ldp x1, x2, [x20, #16]\n"
        "    ldp x3, x4, [x20, #32]\n"
        "    ldp x5, x22, [x20, #48]\n"
        "    svc 0\n"
        "    add x20, x20, #64\n"
        "    cmp x0, x22\n"
        "    b.eq 1b\n"
        "    cbnz x21, 1b\n"
        "    mov x21, #1\n"
        "    ldr x20, [x19, #8]\n"
        "    b 1b\n"
        "2:  mov x8, #167\n" /* prctl, as in machine_stop_signing() */
        "    mov x0, #60\n"
        "    mov x1, #0xf\n"
        "    mov x2, #0\n"
        "    mov x3, #0\n"
        "    mov x4, #0\n"
        "    svc 0\n"
        "    ldp x1, x2, [x19, #16]\n"
        "    msr tpidr_el0, x1\n"
        "    mov sp, x2\n"
        "    ldp x3, x0, [x19, #32]\n"
        "    mov x29, #0\n"
        "    blr x3\n"
        "    brk #0\n"
        "machine_follow_end:\n"
        ".popsection\n");

#endif
