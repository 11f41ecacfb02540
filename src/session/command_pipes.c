#include "session/command_pipes.h"

#include "base/codec.h"
#include "base/fd.h"
#include "base/path.h"
#include "io/reader.h"
#include "run/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

/* That background jobs still hold. One more closes the oldest. */
#define LEFT_OPEN_MAX 64

struct named_pipe {
    TAILQ_ENTRY(named_pipe) link;
    struct reader *reader;
    int writer; /* ours, so that it does not end before bash has opened it */
    enum stream stream;
    struct run *run; /* NULL once its command is over */
};

struct command_pipes {
    struct event_base *events;
    const struct box *box;
    int folder;
    bool paused;
    char *paths[2];
    struct named_pipe *current[2];
    TAILQ_HEAD(, named_pipe) left; /* the newest first */
};

struct command_pipes *command_pipes_new(struct event_base *events, const struct box *box)
{
    struct command_pipes *pipes = mem_alloc(sizeof *pipes);
    *pipes = (struct command_pipes){events, box, .folder = -1,
                                    .left = TAILQ_HEAD_INITIALIZER(pipes->left)};
    return pipes;
}

/* Frees those that have ended, and all but the first `kept` of the others. */
static void prune(struct command_pipes *pipes, size_t kept)
{
    for (struct named_pipe *pipe = TAILQ_FIRST(&pipes->left), *next; pipe; pipe = next) {
        next = TAILQ_NEXT(pipe, link);
        if (!reader_has_ended(pipe->reader) && kept) {
            kept--;
            continue;
        }
        TAILQ_REMOVE(&pipes->left, pipe, link);
        reader_free(pipe->reader);
        free(pipe);
    }
}

static void drop_name(struct command_pipes *pipes, enum stream stream)
{
    AUTO_FREE char *path = mem_take(&pipes->paths[stream]);
    if (path)
        unlinkat(pipes->folder, path_name(path), 0);
}

void command_pipes_free(struct command_pipes *pipes)
{
    prune(pipes, 0);
    drop_name(pipes, STREAM_STDOUT);
    drop_name(pipes, STREAM_STDERR);
    fd_close(&pipes->folder);
    free(pipes);
}

static void on_output(void *context, struct bytes data)
{
    const struct named_pipe *pipe = context;
    if (pipe->run && data.len)
        run_take_output(pipe->run, pipe->stream, data);
}

/* The box's code could put something else under the name meanwhile. */
static int open_pipe(int folder, const char *name, int access)
{
    AUTO_FD fd = fd_open_beneath(folder, name, access | O_NONBLOCK, 0);
    struct stat info;
    if (fd >= 0 && (fstat(fd, &info) < 0 || !S_ISFIFO(info.st_mode)))
        return -ENXIO;
    return fd_take(&fd);
}

static int make_name(struct command_pipes *pipes, enum stream stream)
{
    char id[CODEC_UUID_SIZE];
    codec_uuid(id);
    drop_name(pipes, stream);
    pipes->paths[stream] =
        mem_printf("%s/.fumehood-%s", box_folders(pipes->box)->shared_memory, id);
    return mkfifoat(pipes->folder, path_name(pipes->paths[stream]), 0600) < 0 ? -errno : 0;
}

static int connect_pipe(struct command_pipes *pipes, enum stream stream, struct run *run)
{
    const char *name = path_name(pipes->paths[stream]);
    AUTO_FD reading = open_pipe(pipes->folder, name, O_RDONLY);
    int writing = reading < 0 ? reading : open_pipe(pipes->folder, name, O_WRONLY);
    if (writing < 0)
        return writing;
    struct named_pipe *pipe = pipes->current[stream] = mem_alloc(sizeof *pipe);
    *pipe = (struct named_pipe){.writer = writing, .stream = stream, .run = run};
    pipe->reader = reader_new(pipes->events, fd_take(&reading), on_output, pipe);
    if (pipes->paused)
        reader_pause(pipe->reader, true);
    return 0;
}

/* A name is used again if it can be, since it may lie on the host's disk, where a new one is slow.
 */
static int make_pipe(struct command_pipes *pipes, enum stream stream, struct run *run)
{
    if (pipes->paths[stream] && connect_pipe(pipes, stream, run) == 0)
        return 0;
    int rc = make_name(pipes, stream);
    return rc < 0 ? rc : connect_pipe(pipes, stream, run);
}

char *const *command_pipes_open(struct command_pipes *pipes, struct run *run)
{
    const struct box *box = pipes->box;
    if (pipes->folder < 0)
        pipes->folder =
            workspace_open_private(box_scratch_fd(box), box_folders(box)->shared_memory);
    int rc =
        pipes->folder < 0 ? pipes->folder : workspace_act_as_run(&box_plan(box)->settings, true);
    for (int stream = STREAM_STDOUT; rc == 0 && stream <= STREAM_STDERR; stream++)
        rc = make_pipe(pipes, stream, run);
    workspace_act_as_run(&box_plan(box)->settings, false);
    errno = -rc;
    return rc < 0 ? NULL : pipes->paths;
}

void command_pipes_pause(struct command_pipes *pipes, bool paused)
{
    pipes->paused = paused;
    for (size_t i = 0; i < COUNT_OF(pipes->current); i++)
        if (pipes->current[i])
            reader_pause(pipes->current[i]->reader, paused);
}

void command_pipes_close(struct command_pipes *pipes)
{
    if (pipes->paused)
        command_pipes_pause(pipes, false);
    for (size_t i = 0; i < COUNT_OF(pipes->current); i++) {
        struct named_pipe *pipe = mem_take(&pipes->current[i]);
        if (!pipe)
            continue;
        fd_close(&pipe->writer);
        reader_drain(pipe->reader);
        pipe->run = NULL;
        if (!reader_has_ended(pipe->reader))
            drop_name(pipes, pipe->stream);
        TAILQ_INSERT_HEAD(&pipes->left, pipe, link);
    }
    prune(pipes, LEFT_OPEN_MAX);
}
