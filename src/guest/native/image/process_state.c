#include "guest/native/image/process_state.h"

#include <string.h>

#define STAT_FIELDS 52

/* The fields are numbered as in proc_pid_stat(5). The second is a name, which may hold anything. */
static void read_bounds(void *context, const char *line)
{
    struct prctl_mm_map *bounds = context;
    uint64_t fields[STAT_FIELDS] = {0};
    const char *at = strrchr(line, ')');
    for (size_t i = 3; at && i < STAT_FIELDS && (at = strchr(at + 1, ' ')); i++)
        fields[i] = strtoull(at, NULL, 10);
    *bounds = (struct prctl_mm_map){
        .start_code = fields[26],
        .end_code = fields[27],
        .start_stack = fields[28],
        .start_data = fields[45],
        .end_data = fields[46],
        .start_brk = fields[47],
        .brk = (uint64_t)raw(SYS_brk, 0),
        .arg_start = fields[48],
        .arg_end = fields[49],
        .env_start = fields[50],
        .env_end = fields[51],
        .exe_fd = UINT32_MAX, /* to change that takes a privilege */
    };
}

int process_state_note(struct process_state *state, struct err *err)
{
    for (int i = 0; i < PROCESS_SIGNALS; i++)
        raw(SYS_rt_sigaction, i + 1, NULL, &state->actions[i], RAW_SIGSET_SIZE);
    for (size_t i = 0; i < COUNT_OF(state->timers); i++)
        raw(SYS_getitimer, i, &state->timers[i]);
    raw(SYS_sigaltstack, NULL, &state->signal_stack);
    raw(SYS_prctl, PR_GET_NAME, state->name);
    raw(SYS_umask, state->umask = raw(SYS_umask, 0));
    state->registers = machine_granted_registers();
    int rc = raw_each_line("/proc/self/stat", read_bounds, &state->bounds);
    return rc < 0 ? raw_fail(err, rc, "the interpreter can't be imaged without /proc") : 0;
}

int process_state_restore(const struct process_state *state, struct err *err)
{
    long rc = raw(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &state->bounds, sizeof state->bounds);
    if (rc < 0)
        return raw_fail(err, rc, "the kernel does not give the interpreter its heap back");
    if ((rc = machine_request_registers(state->registers)) < 0)
        return raw_fail(err, rc, "the kernel does not grant the registers that the image uses");
    for (int i = 0; i < PROCESS_SIGNALS; i++)
        raw(SYS_rt_sigaction, i + 1, &state->actions[i], NULL, RAW_SIGSET_SIZE);
    for (size_t i = 0; i < COUNT_OF(state->timers); i++)
        raw(SYS_setitimer, i, &state->timers[i], NULL);
    raw(SYS_sigaltstack, &state->signal_stack, NULL);
    raw(SYS_prctl, PR_SET_NAME, state->name);
    raw(SYS_umask, state->umask);
    return 0;
}
