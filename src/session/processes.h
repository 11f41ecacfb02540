/* A session's background processes, and what its callers ask of them. A process is named by its id,
 * and stays known after its end, until the room is needed. An unknown id is ERR_NOT_FOUND. */
#pragma once

#include "run/request.h"
#include "sandbox/pty.h"
#include "session/reply.h"

#define PROCESSES_MAX 64
/* The longest that one call waits, so that no proxy takes it for dead. */
#define PROCESS_PATIENCE_MAX_MS 30000
/* As an offset: after all that any read has given so far. */
#define PROCESS_UNREAD UINT64_MAX

struct session_parts;
struct processes;
struct process_call;

struct processes *processes_new(const struct session_parts *parts);
/* Once the session's gate is empty. */
void processes_free(struct processes *processes);

/* For the engine. Answers as processes_describe() does. ERR_BUSY if too many are running. */
int processes_start(struct processes *processes, const struct request *request,
                    struct pty_size terminal, struct session_reply reply, struct err *err);

/* {process_id, command, tty, running}; and {processes}, a list of those, the oldest first. The
 * caller owns each. */
json_t *processes_describe(struct processes *processes, const char *id, struct err *err);
json_t *processes_list(struct processes *processes);
/* Neither does anything to one that has ended. */
int processes_signal(struct processes *processes, const char *id, int signal, struct err *err);
int processes_resize(struct processes *processes, const char *id, struct pty_size size,
                     struct err *err);
/* Kills the process alone, and not what it has started. */
void processes_kill_leader(struct processes *processes, const char *id);
/* Stops or resumes the reading of its output, for a tap that is behind. */
void processes_pause(struct processes *processes, const char *id, bool paused);

enum process_verb {
    /* Waits for output or the end. Answers {stdout, stderr, dropped, stdout_offset, stderr_offset,
     * running}, with the offsets to go on from. */
    PROCESS_READ,
    /* Waits for the end. Answers {running, result}, whose result is null while it runs. */
    PROCESS_WAIT,
    /* Waits for room, and has no answer. ERR_BUSY if none came, and then nothing was written. */
    PROCESS_WRITE,
};

struct process_question {
    enum process_verb verb;
    uint64_t patience_ms;
    uint64_t offsets[2]; /* of a read, by stream */
    bool only_looks;     /* of a read: what it gives stays unread */
    struct bytes input;  /* of a write, borrowed until its reply, */
    bool ends_input;     /* after which the process reads the end of its input */
};

/* `*out` lasts until the reply. */
int processes_ask(struct processes *processes, const char *id,
                  const struct process_question *question, struct session_reply reply,
                  struct process_call **out, struct err *err);
/* For a caller that has gone. The reply, an error, comes soon, and nothing is read or written. */
void process_call_abandon(struct process_call *call);
/* Has each call that waits give what there is by now. */
void processes_hurry(struct processes *processes);
