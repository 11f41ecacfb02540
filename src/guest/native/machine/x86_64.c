#include "guest/native/machine/machine.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <elf.h>
#include <string.h>
#include <ucontext.h>

enum { GET_PERMITTED = 0x1022, REQUEST_PERMISSION = 0x1023, AMX_TILE_DATA = 18 };

const uint32_t machine_number = EM_X86_64;
const uint32_t machine_rseq_signature = 0x53053053;

const struct machine_vdso_call machine_vdso_calls[] = {
    {"__vdso_clock_gettime", "LINUX_2.6", SYS_clock_gettime},
    {"__vdso_clock_getres", "LINUX_2.6", SYS_clock_getres},
    {"__vdso_gettimeofday", "LINUX_2.6", SYS_gettimeofday},
    {"__vdso_time", "LINUX_2.6", SYS_time},
    {"__vdso_getcpu", "LINUX_2.6", SYS_getcpu},
    {"__vdso_getrandom", "LINUX_2.6", SYS_getrandom},
    {0},
};

long machine_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

uintptr_t machine_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

/* The masks keep the instructions that a program can use. The other bits describe the hypervisor
 * and the microcode's defences, which come and go on one machine. */
void machine_describe(uint64_t features[MACHINE_FEATURE_WORDS])
{
    unsigned a = 0, b = 0, c = 0, d = 0;
    memset(features, 0, MACHINE_FEATURE_WORDS * sizeof *features);
    __cpuid(1, a, b, c, d);
    features[0] = c & 0x7ed83203;
    if (c & bit_OSXSAVE) { /* which registers a signal saves */
        __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
        features[1] = (uint64_t)d << 32 | a;
    }
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d)) {
        features[2] = b & 0xfdaf0929;
        features[3] = c & 0x18405f62;
        features[4] = d & 0x03c0410c;
        if (a >= 1) {
            __cpuid_count(7, 1, a, b, c, d);
            features[5] = a & 0x00a00037;
        }
    }
    __cpuid(0x80000001, a, b, c, d);
    features[6] = c & 0x00210961;
}

uint64_t machine_granted_registers(void)
{
    uint64_t granted = 0;
    machine_call(SYS_arch_prctl, GET_PERMITTED, (long)&granted, 0, 0, 0, 0);
    return granted & 1U << AMX_TILE_DATA;
}

long machine_request_registers(uint64_t granted)
{
    return granted ? machine_call(SYS_arch_prctl, REQUEST_PERMISSION, AMX_TILE_DATA, 0, 0, 0, 0)
                   : 0;
}

uintptr_t machine_interrupted_at(const void *context)
{
    return (uintptr_t)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

/* The kernel's frame is a return address and then the context, and a handler pops the former. */
void machine_leave_handler(siginfo_t *info, void *context)
{
    (void)info;
    __asm__ volatile("mov %0, %%rsp; syscall" : : "r"(context), "a"(SYS_rt_sigreturn) : "memory");
    __builtin_unreachable();
}

void machine_write_stub(void *at, long number)
{
    unsigned char code[] = {0xb8, 0, 0, 0, 0, 0x0f, 0x05, 0xc3}; /* mov $N, %eax; syscall; ret */
    memcpy(code + 1, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
    memcpy(at, code, sizeof code);
}

__asm__(".pushsection .text\n"
        ".globl machine_signal_return, machine_follow_start, machine_follow_end\n"
        ".hidden machine_signal_return, machine_follow_start, machine_follow_end\n"
        "machine_signal_return:\n"
        "    mov $15, %rax\n" /* rt_sigreturn */
        "    syscall\n"

        "machine_follow_start:\n"
        "    endbr64\n"
        "    mov %rdi, %r12\n"   /* the script */
        "    mov (%r12), %rbx\n" /* the step */
        "    xor %r13d, %r13d\n" /* has one failed? */
        "1:  mov (%rbx), %rax\n"
        "    test %rax, %rax\n"
        "    js 2f\n"
        "    mov 8(%rbx), %rdi\n"
        "    mov 16(%rbx), %rsi\n"
        "    mov 24(%rbx), %rdx\n"
        "    mov 32(%rbx), %r10\n"
        "    mov 40(%rbx), %r8\n"
        "    mov 48(%rbx), %r9\n"
        "    syscall\n"
        "    add $64, %rbx\n"
        "    cmp -8(%rbx), %rax\n"
        "    je 1b\n"
        "    test %r13d, %r13d\n"
        "    jnz 1b\n"
        "    inc %r13d\n"
        "    mov 8(%r12), %rbx\n"
        "    jmp 1b\n"
        "2:  mov $158, %eax\n"    /* arch_prctl */
        "    mov $0x1002, %edi\n" /* ARCH_SET_FS */
        "    mov 16(%r12), %rsi\n"
        "    syscall\n"
        "    mov 24(%r12), %rsp\n"
        "    mov 40(%r12), %rdi\n"
        "    call *32(%r12)\n"
        "    ud2\n"
        "machine_follow_end:\n"
        ".popsection\n");

#endif
