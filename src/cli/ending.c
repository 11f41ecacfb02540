#include "cli/ending.h"

#include <signal.h>

void ending_free(struct ending *ending)
{
    json_decref(mem_take(&ending->result));
}

int ending_raise(const struct ending *ending)
{
    signal(ending->signal, SIG_DFL);
    raise(ending->signal);
    return 128 + ending->signal;
}
