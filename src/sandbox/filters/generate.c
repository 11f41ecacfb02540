/* Compiles the tables to BPF, when the project is built: generate ARCHITECTURE OUTPUT
 *
 * Each stage becomes a piece of a program, which falls off its end where it would allow the call.
 * syscalls.c joins the pieces that it needs. */
#include "rules.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first answer counts, so a stage that refuses a call comes before one that notifies of it. */
static const struct stage stages[] = {
    {"SYSCALLS_BASE", base_calls, REFUSE(ENOSYS)},
    {"SYSCALLS_BASE", base_arguments, ALLOW},
    {"SYSCALLS_SETGID", setgid_rules, ALLOW}, /* an exception: the broker has the last word */
    {"SYSCALLS_SEAL", seal_rules, ALLOW},
    {"SYSCALLS_NO_MEMFD", no_memfd_rules, ALLOW},
    {"SYSCALLS_METER | SYSCALLS_RATION", watched_rules, ALLOW},
    {"SYSCALLS_RATION", ration_rules, ALLOW},
    {"SYSCALLS_METER", meter_rules, ALLOW},
    {"SYSCALLS_DIRECT", direct_rules, ALLOW},
    {"SYSCALLS_LOOKUP", lookup_rules, ALLOW}, /* likewise: what the broker makes is no UDP socket */
    {"SYSCALLS_BROKER", broker_rules, ALLOW},
    {"SYSCALLS_NOTE", note_rules, ALLOW},
    {"SYSCALLS_RENAME", rename_rules, ALLOW},
    {"SYSCALLS_USE", use_rules, ALLOW},
    {"SYSCALLS_BRIDGE", bridge_calls, REFUSE(EPERM)},
    {"SYSCALLS_PROXY", proxy_calls, REFUSE(EPERM)},
};
enum { STAGE_COUNT = sizeof stages / sizeof *stages, ALTERNATIVES_MAX = 65 };

static void check(int rc, const char *what)
{
    if (rc < 0)
        errx(1, "%s: %s", what, strerror(-rc));
}

/* Spells a condition as comparisons that libseccomp has, any one of which makes it true. */
static size_t alternatives(const struct condition *when, struct scmp_arg_cmp *out)
{
    size_t count = 0;
    unsigned argument = when->argument;
    switch (when->test) {
    case TEST_MASKED:
        out[count++] = SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, when->mask, when->value);
        break;
    case TEST_DIFFERS:
        for (uint64_t bit = 1; bit; bit <<= 1)
            if (when->mask & bit)
                out[count++] = SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bit, ~when->value & bit);
        break;
    case TEST_ABOVE:
        out[count++] = SCMP_CMP(argument, when->value ? SCMP_CMP_GT : SCMP_CMP_NE, when->value);
        break;
    case TEST_OUTSIDE: {
        uint64_t largest = 63 - __builtin_clzll(when->mask);
        out[count++] = SCMP_CMP(argument, SCMP_CMP_GT, largest);
        for (uint64_t number = 0; number < largest; number++)
            if (!(when->mask & BIT(number)))
                out[count++] = SCMP_CMP(argument, SCMP_CMP_EQ, number);
        break;
    }
    case TEST_NONE:
        break;
    }
    return count;
}

static void add_call(scmp_filter_ctx filter, const struct rule *rule, const char *name)
{
    int number = seccomp_syscall_resolve_name(name);
    unsigned tests = (rule->when[0].test != TEST_NONE) + (rule->when[1].test != TEST_NONE);
    if (tests == 0) {
        check(seccomp_rule_add(filter, rule->action, number, 0), name);
        return;
    }
    struct scmp_arg_cmp both[2], choices[ALTERNATIVES_MAX];
    if (tests == 2 && alternatives(&rule->when[0], choices) != 1)
        errx(1, "%s: only the last condition may have alternatives", name);
    if (tests == 2)
        both[0] = choices[0];
    size_t count = alternatives(&rule->when[tests - 1], choices);
    for (size_t i = 0; i < count; i++) {
        both[tests - 1] = choices[i];
        check(seccomp_rule_add_array(filter, rule->action, number, tests, both), name);
    }
}

static void add_rule(scmp_filter_ctx filter, uint32_t architecture, const struct rule *rule)
{
    char word[64];
    int used;
    for (const char *at = rule->calls; sscanf(at, "%63s%n", word, &used) == 1; at += used) {
        bool optional = word[0] == '?';
        const char *name = word + optional;
        int number = seccomp_syscall_resolve_name_arch(architecture, name);
        if (number == __NR_SCMP_ERROR && !optional)
            errx(1, "libseccomp does not know the call %s", name);
        /* Any other negative number is a call that this architecture never had. */
        if (number >= 0)
            add_call(filter, rule, name);
    }
}

static size_t compile(const struct stage *stage, uint32_t architecture, struct sock_filter *code)
{
    scmp_filter_ctx filter = seccomp_init(stage->otherwise);
    FILE *exported = tmpfile();
    if (!filter || !exported)
        err(1, "start a filter");
    if (architecture != seccomp_arch_native()) {
        check(seccomp_arch_add(filter, architecture), "add the architecture");
        check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "remove our own architecture");
    }
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "foreign ABIs");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "ask for a tree");
    for (const struct rule *rule = stage->rules; rule->calls; rule++)
        add_rule(filter, architecture, rule);
    check(seccomp_export_bpf(filter, fileno(exported)), "export a filter");
    seccomp_release(filter);
    rewind(exported);
    size_t count = fread(code, sizeof *code, BPF_MAXINSNS, exported);
    if (count == 0 || count == BPF_MAXINSNS || fclose(exported) != 0)
        errx(1, "read the filter for %s back", stage->part);
    return count;
}

static void print_code(FILE *out, const struct sock_filter *code, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct sock_filter step = code[i];
        if (step.code == (BPF_RET | BPF_K) && step.k == ALLOW)
            step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, count - i - 1);
        fprintf(out, "    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    }
}

int main(int argc, char **argv)
{
    uint32_t architecture = argc == 3 ? seccomp_arch_resolve_name(argv[1]) : 0;
    if (architecture != SCMP_ARCH_X86_64 && architecture != SCMP_ARCH_AARCH64)
        errx(2, "usage: generate x86_64|aarch64 OUTPUT");
    /* The kernel that counts is the one that runs the filter, not the one that builds it. */
    check(seccomp_api_set(5), "use notifications");
    FILE *out = fopen(argv[2], "we");
    if (!out)
        err(1, "%s", argv[2]);

    size_t counts[STAGE_COUNT];
    fprintf(out, "/* Generated from src/sandbox/filters for %s. */\n", argv[1]);
    fputs("static const struct sock_filter filter_code[] = {\n", out);
    for (size_t i = 0; i < STAGE_COUNT; i++) {
        struct sock_filter code[BPF_MAXINSNS];
        counts[i] = compile(&stages[i], architecture, code);
        print_code(out, code, counts[i]);
    }
    fputs("};\nstatic const struct piece filter_pieces[] = {\n", out);
    for (size_t i = 0; i < STAGE_COUNT; i++)
        fprintf(out, "    {%s, %zu},\n", stages[i].part, counts[i]);
    fputs("};\n", out);
    if (ferror(out) || fclose(out) != 0)
        err(1, "%s", argv[2]);
    return 0;
}
