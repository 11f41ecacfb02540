#include "base/log_relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ARREARS_MAX (128 * KIB)
#define FAREWELL_S 1

/* Standard error belongs to the process, so this does too. The thread allocates nothing, and so
 * holds no lock that a forked child could need. */
static struct {
    pid_t owner; /* a forked child has no thread */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t len;
    size_t dropped;
} relay = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
static char arrears[ARREARS_MAX];

/* Whoever shares the descriptor may have made it non-blocking. */
static void write_all(const char *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t written = write(STDERR_FILENO, data + done, len - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

/* A line at a time, so that those of our helper processes fall between them. */
static void write_lines(const char *data, size_t len)
{
    for (const char *end; (end = memchr(data, '\n', len)); data = end + 1) {
        write_all(data, (size_t)(end + 1 - data));
        len -= (size_t)(end + 1 - data);
    }
}

static void *carry(void *unused)
{
    pthread_mutex_lock(&relay.lock);
    for (;;) {
        while (!relay.len)
            pthread_cond_wait(&relay.changed, &relay.lock);
        size_t len = relay.len;
        pthread_mutex_unlock(&relay.lock);
        write_lines(arrears, len); /* others only add beyond them */
        pthread_mutex_lock(&relay.lock);
        relay.len -= len;
        memmove(arrears, arrears + len, relay.len);
        if (!relay.len && relay.dropped) {
            relay.len = (size_t)snprintf(
                arrears, sizeof arrears,
                "fumehood: %zu lines were dropped while standard error was not read\n",
                relay.dropped);
            relay.dropped = 0;
        }
        pthread_cond_broadcast(&relay.changed);
    }
    return unused;
}

void log_relay_begin(void)
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, carry, NULL) == 0) {
        pthread_detach(thread);
        relay.owner = getpid();
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void log_relay_end(void)
{
    if (relay.owner != getpid())
        return;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += FAREWELL_S;
    pthread_mutex_lock(&relay.lock);
    while (relay.len &&
           pthread_cond_clockwait(&relay.changed, &relay.lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    pthread_mutex_unlock(&relay.lock);
}

void log_relay_write(struct bytes line)
{
    if (!relay.owner || relay.owner != getpid()) {
        write_all(line.data, line.len);
        return;
    }
    pthread_mutex_lock(&relay.lock);
    if (relay.dropped || line.len > sizeof arrears - relay.len) {
        relay.dropped++;
    } else {
        memcpy(arrears + relay.len, line.data, line.len);
        relay.len += line.len;
    }
    pthread_cond_broadcast(&relay.changed);
    pthread_mutex_unlock(&relay.lock);
}
