#include "cli/ending.h"

#include "cli/console.h"

#include <signal.h>

void ending_note_output(struct ending *ending, enum stream stream, struct bytes data)
{
    if (data.len && (stream == STREAM_STDERR || ending->on_terminal))
        ending->mid_line = data.data[data.len - 1] != '\n';
    if (ending->on_terminal)
        console_note_output(data);
}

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
