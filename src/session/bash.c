/* The shell is interactive, since only then does an interrupt, or an error such as an unset
 * variable, take it back to its prompt and not end it. Its standard input is a socket, on which it
 * reads two lines for each command, and reports "NUMBER begun" and "NUMBER STATUS". The second line
 * asks for the status, and stands apart because such an error drops the rest of the first. */
#include "session/bash.h"

#include "base/asset.h"
#include "base/fd.h"
#include "io/outflow.h"
#include "io/reader.h"
#include "planner/view.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

/* Each byte may take four. */
#define LINES_MAX (4 * ENGINE_CODE_MAX + MIB)
#define REPORT_MAX 64
#define LAST_WORDS_MAX (64 * KIB)
/* SIGRTMAX, by a number that every C library agrees on. */
#define INTERRUPT_SIGNAL 64

/* The variables are arrays because `set -a` exports none. Between commands, the second holds what
 * the next one inherits: $?, and `set -x`, which is off while our own lines run. A NUL ends what
 * bash says at its prompt. The trap's first signal runs the command's own trap, if it has one,
 * after which bash would go on; the second goes back to the prompt. It does nothing once the
 * command is over: an interrupt while bash waits for a line leaves it reading past its buffer. */
static const char prelude[] =
    "unset HISTFILE MAILCHECK; _fumehood_last=(0 '');"
    "_fumehood_begin() {"
    "  _fumehood[0]=${_fumehood_last[1]}${_fumehood[0]}; _fumehood_last[1]=;"
    "  builtin printf '\\0'; builtin printf '\\0' >&2; builtin echo \"${_fumehood[3]} begun\" >&0;"
    "  builtin return \"${_fumehood_last[0]}\"; };"
    "_fumehood_end() {"
    "  _fumehood_last[0]=$?; builtin unset -v _fumehood;"
    "  case $- in *x*) builtin set +x; _fumehood_last[1]='builtin set -x; ';; esac;"
    "  builtin echo \"$1 ${_fumehood_last[0]}\" >&0; };"
    "readonly -f _fumehood_begin _fumehood_end;"
    "trap 'case ${BASH_SOURCE[*]-} in *" VIEW_SHELL ")"
    "  builtin kill -INT $$; builtin :; builtin trap - INT; builtin kill -INT $$; builtin :;;"
    "  esac' 64\n";

struct bash {
    const struct session_parts *parts;
    void (*changed)(void *context);
    void *context;
    struct bash_state state;
    struct strlist argv;
    struct launch launch;
    struct exit_watch watch;

    struct outflow *commands;
    struct reader *reports;
    struct buf report; /* the line that is arriving */
    uint64_t number;   /* that a report must have */
    struct reader *readers[2];
    struct capture said[2]; /* by bash itself, since its command began */
};

static void forget_said(struct bash *bash)
{
    for (size_t i = 0; i < COUNT_OF(bash->said); i++) {
        capture_free(&bash->said[i]);
        bash->said[i] = capture_new(LAST_WORDS_MAX);
    }
}

static void take_report(struct bash *bash, const char *line)
{
    char *rest;
    if (strtoull(line, &rest, 10) != bash->number || *rest++ != ' ' || bash->state.finished)
        return;
    bash->state.begun = true;
    if ((bash->state.finished = isdigit((unsigned char)*rest)))
        bash->state.exit_code = (int)(strtoul(rest, NULL, 10) & 0xff);
    bash->changed(bash->context);
}

static void on_reports(void *context, struct bytes data)
{
    struct bash *bash = context;
    for (size_t i = 0; i < data.len; i++) {
        if (data.data[i] != '\n') {
            buf_add(&bash->report, &data.data[i], 1);
            continue;
        }
        take_report(bash, buf_text(&bash->report));
        buf_truncate(&bash->report, 0);
    }
}

static void on_said(void *context, struct bytes data)
{
    capture_add(context, data);
}

static void on_launched(void *context, pid_t pid, int exec_errno)
{
    struct bash *bash = context;
    bash->state.launching = false;
    bash->state.pid = pid;
    bash->state.exec_errno = exec_errno;
    bash->changed(bash->context);
}

static void on_exit_notice(void *context, const struct exit_notice *notice)
{
    struct bash *bash = context;
    if (!bash->state.pid || (notice->pid && notice->pid != bash->state.pid))
        return;
    reader_drain(bash->reports);
    bash->state.pid = 0;
    bash->state.status = notice->status;
    bash->changed(bash->context);
}

static int send_state_script(struct bash *bash, const char *verb, const char *path);

static int open_socket(struct bash *bash)
{
    struct event_base *events = bash->parts->events;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    bash->launch.streams[0] = ends[1];
    bash->reports = reader_new(events, ends[0], on_reports, bash);
    int rc = fd_set_nonblocking(ends[0]);
    if (rc < 0 || (rc = fd_refuse_rights(ends[0])) < 0)
        return rc;
    int copy = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    bash->commands = outflow_new(events, copy, LINES_MAX, NULL, NULL);
    rc = outflow_add(bash->commands, bytes_of(prelude));
    return rc < 0 ? rc : send_state_script(bash, "begin", "");
}

static int open_streams(struct bash *bash)
{
    for (size_t i = 0; i < COUNT_OF(bash->readers); i++) {
        int ends[2], rc = box_plan_make_pipe(box_plan(bash->parts->box), ends, 0);
        if (rc < 0)
            return rc;
        bash->readers[i] = reader_new(bash->parts->events, ends[0], on_said, &bash->said[i]);
        bash->launch.streams[i + 1] = ends[1];
    }
    return open_socket(bash);
}

struct bash *bash_start(const struct session_parts *parts, void (*changed)(void *context),
                        void *context)
{
    static const struct strlist no_variables = {0};
    static const char *const words[] = {"bash", "--norc",  "--noediting", "+H",
                                        "+o",   "history", "-i"};
    struct bash *bash = mem_alloc(sizeof *bash);
    *bash =
        (struct bash){parts,
                      changed,
                      context,
                      {.status = -1, .finished = true},
                      .launch = {&bash->argv, &no_variables, NULL, {-1, -1, -1}, on_launched, bash},
                      .watch = {on_exit_notice, bash},
                      .report = buf_with_max(REPORT_MAX)};
    supervisor_watch(parts->supervisor, &bash->watch);
    forget_said(bash);
    int rc = open_streams(bash);
    if (rc < 0) {
        bash_free(bash);
        errno = -rc;
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strlist_add(&bash->argv, words[i]);
    bash->state.launching = true;
    launcher_start(parts->launcher, &bash->launch);
    return bash;
}

void bash_free(struct bash *bash)
{
    if (!bash)
        return;
    if (bash->state.pid)
        supervisor_tell(bash->parts->supervisor, "kill_group", bash->state.pid, 0);
    supervisor_unwatch(&bash->watch);
    fd_close_each(bash->launch.streams, COUNT_OF(bash->launch.streams));
    outflow_free(bash->commands);
    reader_free(bash->reports);
    for (size_t i = 0; i < COUNT_OF(bash->readers); i++) {
        reader_free(bash->readers[i]);
        capture_free(&bash->said[i]);
    }
    buf_free(&bash->report);
    strlist_free(&bash->argv);
    free(bash);
}

const struct bash_state *bash_state(const struct bash *bash)
{
    return &bash->state;
}

/* As one word on one line, in ASCII, which reads the same in any locale. */
static void add_quoted(struct buf *line, struct bytes text)
{
    static const char digits[] = "0123456789abcdef";
    buf_add_text(line, "$'");
    char *start = buf_reserve(line, 4 * text.len), *at = start;
    for (size_t i = 0; start && i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte <= '~' && !strchr("'\\!", byte))
            *at++ = (char)byte;
        else
            at = mempcpy(at, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 15]}, 4);
    }
    buf_commit(line, (size_t)(at - start));
    buf_add_text(line, "' ");
}

static int send_state_script(struct bash *bash, const char *verb, const char *path)
{
    const struct box_folders *folders = box_folders(bash->parts->box);
    const char *const words[] = {verb,
                                 path,
                                 folders->packages,
                                 folders->workspace,
                                 folders->home,
                                 folders->temp,
                                 folders->shared_memory,
                                 zone_own_dir(bash->parts->setup->zone)};
    AUTO_BUF line = buf_with_max(LINES_MAX);
    buf_add_text(&line, "_fumehood=(");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_quoted(&line, bytes_of(words[i]));
    buf_add_text(&line, "); \\builtin eval -- ");
    add_quoted(&line, asset_find("session/assets/shell_state.bash"));
    buf_printf(&line,
               "&& \\builtin :; \\builtin echo %" PRIu64 " $? >&0; \\builtin unset -v _fumehood\n",
               bash->number);
    return outflow_add(bash->commands, buf_bytes(&line));
}

void bash_carry_state(struct bash *bash, enum bash_verb verb, const char *path)
{
    if (verb == BASH_SAVE) {
        bash->state.finished = false;
        bash->number++;
    }
    send_state_script(bash, verb == BASH_SAVE ? "save" : "load", path);
}

/* It has no quote, so that whatever an interrupt leaves of it is harmless. */
static void add_question(const struct bash *bash, struct buf *lines)
{
    buf_printf(lines, "_fumehood_end %" PRIu64 "\n", bash->number);
}

void bash_send(struct bash *bash, struct bytes command, char *const paths[2])
{
    AUTO_FREE char *file = mem_printf("%s/" VIEW_SHELL, zone_own_dir(bash->parts->setup->zone));
    AUTO_BUF lines = buf_with_max(LINES_MAX);
    bash->state.begun = bash->state.finished = false;
    bash->number++;
    buf_add_text(&lines, "_fumehood=(");
    add_quoted(&lines, command);
    add_quoted(&lines, bytes_of(paths[STREAM_STDOUT]));
    add_quoted(&lines, bytes_of(paths[STREAM_STDERR]));
    buf_printf(&lines, "%" PRIu64 "); \\builtin . ", bash->number);
    add_quoted(&lines, bytes_of(file));
    buf_add_text(&lines, "&& \\builtin :\n");
    add_question(bash, &lines);
    forget_said(bash);
    /* If it is gone, the supervisor will say so. */
    outflow_add(bash->commands, buf_bytes(&lines));
}

void bash_interrupt(struct bash *bash, struct supervisor_reply delivered)
{
    bash->number++;
    bash->state.finished = false;
    supervisor_signal_each(bash->parts->supervisor, &bash->state.pid, 1, INTERRUPT_SIGNAL,
                           delivered);
}

void bash_ask_again(struct bash *bash)
{
    AUTO_BUF line = buf_with_max(REPORT_MAX);
    add_question(bash, &line);
    outflow_add(bash->commands, buf_bytes(&line));
}

static struct bytes after_prompt(struct bytes said)
{
    const char *mark = said.len ? memrchr(said.data, '\0', said.len) : NULL;
    return mark ? (struct bytes){mark + 1, said.len - (size_t)(mark + 1 - said.data)} : said;
}

void bash_pass_last_words(struct bash *bash, struct run *run)
{
    for (int stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
        AUTO_BUF room = {0};
        reader_drain(bash->readers[stream]);
        struct bytes said = after_prompt(capture_bytes(&bash->said[stream], &room));
        if (said.len)
            run_take_output(run, stream, said);
    }
}
