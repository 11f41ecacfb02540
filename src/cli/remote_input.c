#include "cli/remote_input.h"

#include "base/fd.h"
#include "cli/console.h"
#include "cli/jobcontrol.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define PIECE_SIZE (32 * KIB)
/* Proxies close a connection that is silent, the most hasty after a minute. */
#define SILENCE_MS 30000
#define BACKGROUND_RETRY_MS 100

/* With KEYS first, a sanitizing GCC 12 takes the whole array for that one descriptor, and warns. */
enum { RESIZED, KEYS, STOP, SOURCES };

struct remote_input {
    struct remote_link *link;
    pthread_t thread;
    struct pollfd sources[SOURCES];
};

/* Takes the event. */
static int send_event(const struct remote_input *input, json_t *event)
{
    AUTO_BUF line = buf_with_max(4 * PIECE_SIZE);
    codec_add_json(&line, event);
    json_decref(event);
    buf_add_text(&line, "\n");
    return remote_link_send(input->link, buf_bytes(&line));
}

static int end_input(struct remote_input *input)
{
    input->sources[KEYS].fd = -1;
    return send_event(input, json_pack("{ss}", "event", "input_end"));
}

static int send_keys(struct remote_input *input)
{
    char piece[PIECE_SIZE];
    ssize_t len = read(STDIN_FILENO, piece, sizeof piece);
    if (len > 0)
        return send_event(input, json_pack("{ss so}", "event", "input", "data_base64",
                                           codec_json_base64((struct bytes){piece, (size_t)len})));
    /* What is typed while we are in the background is another job's. */
    if (len < 0 && (errno == EAGAIN || (errno == EIO && tcgetpgrp(STDIN_FILENO) >= 0)))
        return poll(&input->sources[STOP], 1, BACKGROUND_RETRY_MS) < 0 ? -errno : 0;
    return end_input(input);
}

static int send_size(const struct remote_input *input)
{
    struct signalfd_siginfo signal;
    if (read(input->sources[RESIZED].fd, &signal, sizeof signal) < 0)
        return 0;
    struct pty_size size = console_size();
    return send_event(input, json_pack("{ss si si}", "event", "resize", "columns", size.columns,
                                       "rows", size.rows));
}

static void *pass_on(void *context)
{
    struct remote_input *input = context;
    jobcontrol_block(false);
    int rc = input->sources[KEYS].fd < 0 ? end_input(input) : 0;
    while (rc == 0) {
        int ready = TEMP_FAILURE_RETRY(poll(input->sources, SOURCES, SILENCE_MS));
        if (ready < 0 || input->sources[STOP].revents)
            break;
        rc = !ready                            ? remote_link_send(input->link, bytes_of("\n"))
             : input->sources[RESIZED].revents ? send_size(input)
                                               : send_keys(input);
    }
    return NULL;
}

static void input_free(struct remote_input *input)
{
    fd_close(&input->sources[RESIZED].fd);
    fd_close(&input->sources[STOP].fd);
    free(input);
}

int remote_input_start(struct remote_link *link, bool pass_input, bool tty,
                       struct remote_input **out, struct err *err)
{
    sigset_t resized;
    sigemptyset(&resized);
    if (tty)
        sigaddset(&resized, SIGWINCH);
    struct remote_input *input = mem_alloc(sizeof *input);
    input->link = link;
    input->sources[KEYS] = (struct pollfd){pass_input ? STDIN_FILENO : -1, POLLIN};
    input->sources[RESIZED] =
        (struct pollfd){signalfd(-1, &resized, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN};
    input->sources[STOP] = (struct pollfd){eventfd(0, EFD_CLOEXEC), POLLIN};
    int cause = input->sources[RESIZED].fd < 0 || input->sources[STOP].fd < 0
                    ? errno
                    : pthread_create(&input->thread, NULL, pass_on, input);
    if (cause) {
        input_free(input);
        return err_set(err, -cause, "cannot pass on standard input: %s", strerror(cause));
    }
    *out = input;
    return 0;
}

void remote_input_stop(struct remote_input *input)
{
    if (!input)
        return;
    eventfd_write(input->sources[STOP].fd, 1);
    remote_link_cut(input->link);
    pthread_join(input->thread, NULL);
    input_free(input);
}
