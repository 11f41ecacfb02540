#include "guest/native/image/guard.h"

#include "guest/native/image/guard_pass.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>

/* The filter counts in 32 bits, so it measures a span in blocks. */
#define BLOCK_BITS 16
#define DISCARD_LOCKED 24 /* MADV_DONTNEED_LOCKED */
#define ARGUMENT(n) offsetof(struct seccomp_data, args[n])
#define HIGH 4 /* from a number's low half to the other */

enum { FIRST_BLOCK, LAST_BLOCK }; /* the filter's variables */

void guard_add(struct guard *guard, uint64_t start, uint64_t end)
{
    struct image_run *spans = guard->spans;
    if (guard->count && spans[guard->count - 1].end == start)
        spans[guard->count - 1].end = end;
    else
        spans[guard->count++] = (struct image_run){start, end};
    if (guard->count <= GUARD_SPANS_MAX)
        return;
    size_t nearest = 0;
    for (size_t i = 1; i + 1 < guard->count; i++)
        if (spans[i + 1].start - spans[i].end < spans[nearest + 1].start - spans[nearest].end)
            nearest = i;
    spans[nearest + 1].start = spans[nearest].start;
    memmove(&spans[nearest], &spans[nearest + 1], (--guard->count - nearest) * sizeof *spans);
}

struct program {
    struct sock_filter *code;
    unsigned short len;
};

static void emit(struct program *program, unsigned operation, uint64_t operand)
{
    program->code[program->len++] = (struct sock_filter)BPF_STMT(operation, (uint32_t)operand);
}

/* Passes over that many instructions if the test is true, or if it is false. */
static void skip(struct program *program, unsigned test, uint64_t operand, uint8_t if_true,
                 uint8_t if_false)
{
    program->code[program->len++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | test, (uint32_t)operand, if_true, if_false);
}

static void load(struct program *program, size_t offset)
{
    emit(program, BPF_LD | BPF_ABS, offset);
}

static void load_block(struct program *program, size_t offset)
{
    load(program, offset + HIGH);
    emit(program, BPF_ALU | BPF_LSH, 32 - BLOCK_BITS);
    emit(program, BPF_MISC | BPF_TAX, 0);
    load(program, offset);
    emit(program, BPF_ALU | BPF_RSH, BLOCK_BITS);
    emit(program, BPF_ALU | BPF_OR | BPF_X, 0);
}

/* Any that comes near a span. To refuse one too many only keeps some memory in use. */
static void refuse_discards(struct program *program, const struct guard *guard)
{
    load(program, ARGUMENT(2));
    skip(program, BPF_JEQ, MADV_DONTNEED, 2, 0);
    skip(program, BPF_JEQ, DISCARD_LOCKED, 1, 0);
    emit(program, BPF_RET, SECCOMP_RET_ALLOW);
    load_block(program, ARGUMENT(0));
    emit(program, BPF_ST, FIRST_BLOCK);
    load_block(program, ARGUMENT(1));
    emit(program, BPF_LDX | BPF_MEM, FIRST_BLOCK);
    emit(program, BPF_ALU | BPF_ADD | BPF_X, 0);
    emit(program, BPF_ALU | BPF_ADD, 1);
    emit(program, BPF_ST, LAST_BLOCK);
    for (const struct image_run *span = guard->spans; span < guard->spans + guard->count; span++) {
        emit(program, BPF_LD | BPF_MEM, FIRST_BLOCK);
        skip(program, BPF_JGT, (span->end - 1) >> BLOCK_BITS, 3, 0);
        emit(program, BPF_LD | BPF_MEM, LAST_BLOCK);
        skip(program, BPF_JGE, span->start >> BLOCK_BITS, 0, 1);
        emit(program, BPF_RET, SECCOMP_RET_ERRNO | EINVAL);
    }
    emit(program, BPF_RET, SECCOMP_RET_ALLOW);
}

/* Jumps over `more` instructions unless the call's address is at least `address`, or unless it is
 * below it. */
static void require(struct program *program, bool at_least, uint64_t address, uint8_t more)
{
    load(program, ARGUMENT(0) + HIGH);
    skip(program, BPF_JGT, address >> 32, at_least ? 3 : 3 + more, 0);
    skip(program, BPF_JEQ, address >> 32, 0, at_least ? 2 + more : 2);
    load(program, ARGUMENT(0));
    skip(program, BPF_JGE, address, at_least ? 0 : more, at_least ? more : 0);
}

/* Only those that start within one, since not every caller has another way. */
static void refuse_remaps(struct program *program, const struct guard *guard)
{
    load(program, ARGUMENT(5));
    skip(program, BPF_JEQ, GUARD_PASS, 0, 1);
    emit(program, BPF_RET, SECCOMP_RET_ALLOW);
    for (const struct image_run *span = guard->spans; span < guard->spans + guard->count; span++) {
        require(program, true, span->start, 6);
        require(program, false, span->end, 1);
        emit(program, BPF_RET, SECCOMP_RET_ERRNO | ENOMEM);
    }
    emit(program, BPF_RET, SECCOMP_RET_ALLOW);
}

unsigned short guard_compile(const struct guard *guard, struct sock_filter code[GUARD_CODE_MAX])
{
    struct program program = {code};
    load(&program, offsetof(struct seccomp_data, nr));
    skip(&program, BPF_JEQ, SYS_madvise, 2, 0);
    skip(&program, BPF_JEQ, SYS_mremap, 1, 0);
    emit(&program, BPF_RET, SECCOMP_RET_ALLOW);

    load_block(&program, offsetof(struct seccomp_data, instruction_pointer));
    skip(&program, BPF_JGT, guard->caller.end >> BLOCK_BITS, 1, 0);
    skip(&program, BPF_JGE, guard->caller.start >> BLOCK_BITS, 1, 0);
    emit(&program, BPF_RET, SECCOMP_RET_ALLOW);

    load(&program, offsetof(struct seccomp_data, nr));
    skip(&program, BPF_JEQ, SYS_mremap, 0, 1);
    unsigned short jump = program.len;
    emit(&program, BPF_JMP | BPF_JA, 0);
    refuse_discards(&program, guard);
    code[jump].k = program.len - jump - 1U;
    refuse_remaps(&program, guard);
    return program.len;
}
