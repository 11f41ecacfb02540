#include "session/launcher.h"

#include "base/fd.h"
#include "run/guest_messages.h"

#include <errno.h>
#include <sys/wait.h>

#define EXIT_NOT_FOUND 127
#define EXIT_NOT_EXECUTABLE 126

struct launcher {
    struct supervisor *supervisor;
    const struct box *box;
    STAILQ_HEAD(, launch) queue; /* the first has been sent */
};

struct launcher *launcher_new(struct supervisor *supervisor, const struct box *box)
{
    struct launcher *launcher = mem_alloc(sizeof *launcher);
    *launcher = (struct launcher){supervisor, box, STAILQ_HEAD_INITIALIZER(launcher->queue)};
    return launcher;
}

void launcher_free(struct launcher *launcher)
{
    free(launcher);
}

static void send_first(struct launcher *launcher);

static void on_answer(void *context, const struct frame *answer)
{
    struct launcher *launcher = context;
    const struct launch *launch = STAILQ_FIRST(&launcher->queue);
    pid_t pid = answer ? supervisor_pid_in(answer) : 0;
    int cause = answer && !pid ? (int)frame_get_number(answer, "errno", EIO) : 0;
    STAILQ_REMOVE_HEAD(&launcher->queue, link);
    if (!STAILQ_EMPTY(&launcher->queue))
        send_first(launcher);
    launch->launched(launch->context, pid, cause);
}

static void send_first(struct launcher *launcher)
{
    struct launch *launch = STAILQ_FIRST(&launcher->queue);
    struct frame_stream *stream = supervisor_stream(launcher->supervisor);
    bool is_terminal = launch->streams[1] < 0;
    for (size_t i = 0; i < (is_terminal ? 1 : COUNT_OF(launch->streams)); i++)
        frame_stream_attach(stream, fd_take(&launch->streams[i]));
    struct buf *frame = frame_stream_begin(stream, "spawn");
    if (is_terminal)
        frame_add_number(frame, "terminal", 1);
    guest_add_program(launcher->box, launch->argv, launch->env, launch->cwd, frame);
    supervisor_ask(launcher->supervisor, frame, (struct supervisor_reply){on_answer, launcher});
}

void launcher_start(struct launcher *launcher, struct launch *launch)
{
    STAILQ_INSERT_TAIL(&launcher->queue, launch, link);
    if (STAILQ_FIRST(&launcher->queue) == launch)
        send_first(launcher);
}

void launcher_note_failure(struct run_end *end, int exec_errno)
{
    end->exec_errno = exec_errno;
    end->status = W_EXITCODE(exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, 0);
}
