#include "io/workers.h"

#include "base/fd.h"
#include "io/loop.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>

#define IDLE_S 10
#define STACK_BYTES (2 * MIB)
#define DESCRIPTOR_TABLE_SIZE 4096

struct entry {
    STAILQ_ENTRY(entry) link;
    struct chore chore;
};

STAILQ_HEAD(entries, entry);

struct workers {
    struct event *news; /* an eventfd: `done` has entries */
    int news_fd;
    unsigned max_threads;
    unsigned unfinished; /* the loop's own count */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t wanted;
    pthread_cond_t all_gone;
    struct entries waiting, done;
    unsigned waiting_count;
    unsigned threads;
    unsigned idle;
    bool ending;
};

static struct entry *take_first(struct entries *entries)
{
    struct entry *entry = STAILQ_FIRST(entries);
    if (entry)
        STAILQ_REMOVE_HEAD(entries, link);
    return entry;
}

/* These two need the lock. */

static void do_first(struct workers *workers)
{
    struct entry *entry = take_first(&workers->waiting);
    workers->waiting_count--;
    pthread_mutex_unlock(&workers->lock);
    entry->chore.work(entry->chore.context);
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->done, entry, link);
    eventfd_write(workers->news_fd, 1);
}

static bool await_work(struct workers *workers)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += IDLE_S;
    workers->idle++;
    while (!workers->waiting_count && !workers->ending &&
           pthread_cond_clockwait(&workers->wanted, &workers->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    workers->idle--;
    return workers->waiting_count > 0;
}

static void *serve(void *context)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->lock);
    while (await_work(workers))
        do_first(workers);
    if (--workers->threads == 0)
        pthread_cond_signal(&workers->all_gone);
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* Signals are the loop's, so a worker starts with all of them blocked. */
static bool start_thread(struct workers *workers)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int rc = pthread_create(&thread, &attributes, serve, workers);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return rc == 0;
}

void workers_add(struct workers *workers, struct chore chore)
{
    struct entry *entry = mem_alloc(sizeof *entry);
    entry->chore = chore;
    workers->unfinished++;
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, entry, link);
    if (++workers->waiting_count > workers->idle && workers->threads < workers->max_threads)
        workers->threads += start_thread(workers);
    /* On a host that gives us no thread, late is better than never. */
    if (workers->threads)
        pthread_cond_signal(&workers->wanted);
    else
        do_first(workers);
    pthread_mutex_unlock(&workers->lock);
}

static void on_news(int fd, short what, void *context)
{
    (void)what;
    struct workers *workers = context;
    struct entries done = STAILQ_HEAD_INITIALIZER(done);
    eventfd_read(fd, &(eventfd_t){0});
    pthread_mutex_lock(&workers->lock);
    STAILQ_CONCAT(&done, &workers->done);
    pthread_mutex_unlock(&workers->lock);
    for (struct entry *entry; (entry = take_first(&done)); free(entry)) {
        workers->unfinished--;
        if (entry->chore.then)
            entry->chore.then(entry->chore.context);
    }
}

void workers_finish(struct workers *workers)
{
    while (workers->unfinished) {
        poll(&(struct pollfd){workers->news_fd, POLLIN}, 1, -1);
        on_news(workers->news_fd, EV_READ, workers);
    }
}

struct workers *workers_new(struct event_base *events, unsigned max_threads)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return NULL;
    /* Once there are threads, each growth of the kernel's table waits for milliseconds. */
    int highest = max_threads ? fcntl(fd, F_DUPFD_CLOEXEC, DESCRIPTOR_TABLE_SIZE - 1) : -1;
    fd_close(&highest);
    struct workers *workers = mem_alloc(sizeof *workers);
    *workers = (struct workers){
        .news = loop_event(events, fd, EV_READ | EV_PERSIST, on_news, workers),
        .news_fd = fd,
        .max_threads = max_threads,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wanted = PTHREAD_COND_INITIALIZER,
        .all_gone = PTHREAD_COND_INITIALIZER,
        .waiting = STAILQ_HEAD_INITIALIZER(workers->waiting),
        .done = STAILQ_HEAD_INITIALIZER(workers->done),
    };
    event_add(workers->news, NULL);
    return workers;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    workers_finish(workers);
    pthread_mutex_lock(&workers->lock);
    workers->ending = true;
    pthread_cond_broadcast(&workers->wanted);
    while (workers->threads)
        pthread_cond_wait(&workers->all_gone, &workers->lock);
    pthread_mutex_unlock(&workers->lock);
    loop_close(&workers->news);
    free(workers);
}
