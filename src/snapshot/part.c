#include "snapshot/part.h"

#include "base/clock.h"
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Small enough to be summed and written while it is still in the processor's cache. */
#define BLOCK (256 * KIB)
/* Room that is taken ahead is quicker to fill. */
#define AHEAD (16 * MIB)
#define REMEMBERED 64
#define TICK_NS 20000000
#define SECOND_NS 1000000000

struct part_writer {
    XXH3_state_t *state;
    int fd;
    int rc;
    uint64_t size, max_bytes;
    size_t held;
    char block[BLOCK];
};

static void spell(char out[PART_SUM_SIZE], XXH128_hash_t sum)
{
    snprintf(out, PART_SUM_SIZE, "%016" PRIx64 "%016" PRIx64, sum.high64, sum.low64);
}

void part_sum(char out[PART_SUM_SIZE], struct bytes data)
{
    spell(out, XXH3_128bits(data.data, data.len));
}

struct part_writer *part_writer_new(int fd, uint64_t max_bytes)
{
    struct part_writer *writer = mem_resize(NULL, 1, sizeof *writer);
    memset(writer, 0, offsetof(struct part_writer, block));
    if (!(writer->state = XXH3_createState()))
        abort();
    XXH3_128bits_reset(writer->state);
    writer->fd = fd;
    writer->max_bytes = max_bytes;
    return writer;
}

void part_writer_drop(struct part_writer **writer)
{
    if (*writer)
        XXH3_freeState((*writer)->state);
    free(mem_take(writer));
}

static int flush(struct part_writer *writer)
{
    size_t len = writer->held;
    writer->held = 0;
    if (writer->rc == 0 && len > writer->max_bytes - writer->size)
        writer->rc = -EFBIG;
    if (writer->rc < 0)
        return writer->rc;
    writer->size += len;
    XXH3_128bits_update(writer->state, writer->block, len);
    return writer->rc = writer->fd < 0 ? 0 : fd_write_all(writer->fd, writer->block, len);
}

static size_t room_for(const struct part_writer *writer, uint64_t wanted)
{
    return wanted < BLOCK - writer->held ? wanted : BLOCK - writer->held;
}

static void note_added(struct part_writer *writer, size_t len)
{
    if ((writer->held += len) == BLOCK)
        flush(writer);
}

int part_add(struct part_writer *writer, struct bytes data)
{
    for (size_t at = 0, len; at < data.len && writer->rc == 0; at += len) {
        len = room_for(writer, data.len - at);
        memcpy(writer->block + writer->held, data.data + at, len);
        note_added(writer, len);
    }
    return writer->rc;
}

int part_add_range(struct part_writer *writer, int fd, uint64_t at, uint64_t len)
{
    for (uint64_t end = at + len; at < end && writer->rc == 0;) {
        size_t wanted = room_for(writer, end - at);
        ssize_t got = pread(fd, writer->block + writer->held, wanted, (off_t)at);
        if (got < 0)
            return writer->rc = -errno;
        if (got == 0)
            memset(writer->block + writer->held, 0, (size_t)(got = (ssize_t)wanted));
        note_added(writer, (size_t)got);
        at += (uint64_t)got;
    }
    return writer->rc;
}

int part_finish(struct part_writer *writer, struct snapshot_part *out)
{
    if (flush(writer) < 0)
        return writer->rc;
    out->size = writer->size;
    spell(out->sum, XXH3_128bits_digest(writer->state));
    return 0;
}

/* Two threads take turns: while one writes its block, the other receives and sums the next. */
struct reception {
    pthread_mutex_t lock;
    pthread_mutex_t writing; /* to sleep on, where the kernel's lock of the file would spin */
    XXH3_state_t state;
    int socket, fd;
    uint64_t size, max_bytes, until_ms;
    int rc;
};

/* Returns its length; 0 at the end, or after a failure. */
static size_t receive_block(struct reception *reception, char *block)
{
    while (reception->rc == 0) {
        ssize_t len = recv(reception->socket, block, BLOCK, MSG_WAITALL);
        if (len < 0 && errno != EAGAIN && errno != EINTR)
            reception->rc = -errno;
        else if (len > 0 && (uint64_t)len > reception->max_bytes - reception->size)
            reception->rc = -EFBIG;
        else if (clock_ms() >= reception->until_ms)
            reception->rc = -ETIMEDOUT;
        else if (len >= 0)
            return (size_t)len;
    }
    return 0;
}

static int write_at(int fd, const char *block, size_t len, uint64_t at)
{
    if (at / AHEAD != (at + len) / AHEAD)
        fallocate(fd, 0, (off_t)(at + len), (off_t)AHEAD);
    for (ssize_t written; len; block += written, len -= (size_t)written, at += (uint64_t)written)
        if ((written = pwrite(fd, block, len, (off_t)at)) < 0)
            return -errno;
    return 0;
}

static void *receive_in_turns(void *context)
{
    struct reception *reception = context;
    AUTO_FREE char *block = mem_resize(NULL, BLOCK, 1);
    for (int rc = 0;;) {
        pthread_mutex_lock(&reception->lock);
        reception->rc = reception->rc ? reception->rc : rc;
        uint64_t at = reception->size;
        size_t len = receive_block(reception, block);
        XXH3_128bits_update(&reception->state, block, len);
        reception->size += len;
        pthread_mutex_unlock(&reception->lock);
        if (!len)
            return NULL;
        pthread_mutex_lock(&reception->writing);
        rc = write_at(reception->fd, block, len, at);
        pthread_mutex_unlock(&reception->writing);
    }
}

int part_receive(int socket, int fd, uint64_t max_bytes, uint64_t patience_ms,
                 struct snapshot_part *out)
{
    struct reception reception = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                  .socket = socket,          .fd = fd,
                                  .max_bytes = max_bytes,    .until_ms = clock_ms() + patience_ms};
    struct timeval look = {.tv_sec = 1};
    if (setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &look, sizeof look) < 0)
        return -errno;
    XXH3_128bits_reset(&reception.state);
    pthread_t other;
    bool has_other = pthread_create(&other, NULL, receive_in_turns, &reception) == 0;
    receive_in_turns(&reception);
    if (has_other)
        pthread_join(other, NULL);
    out->size = reception.size;
    spell(out->sum, XXH3_128bits_digest(&reception.state));
    return reception.rc == 0 && ftruncate(fd, (off_t)out->size) < 0 ? -errno : reception.rc;
}

/* Nobody can set a change time, so a file that has the same one has the same content. */
struct version {
    int64_t identity[4];
    char sum[PART_SUM_SIZE + 7];
};

struct part_memory {
    pthread_mutex_t lock;
    struct version versions[REMEMBERED];
    size_t next;
};

struct part_memory *part_memory_new(void)
{
    struct part_memory *memory = mem_alloc(sizeof *memory);
    pthread_mutex_init(&memory->lock, NULL);
    return memory;
}

void part_memory_free(struct part_memory *memory)
{
    pthread_mutex_destroy(&memory->lock);
    free(memory);
}

static int64_t in_ns(struct timespec time)
{
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static bool is_remembered(struct part_memory *memory, const struct version *version)
{
    bool found = false;
    pthread_mutex_lock(&memory->lock);
    for (size_t i = 0; i < REMEMBERED; i++)
        found |= memcmp(&memory->versions[i], version, sizeof *version) == 0;
    pthread_mutex_unlock(&memory->lock);
    return found;
}

static void remember(struct part_memory *memory, const struct version *version)
{
    pthread_mutex_lock(&memory->lock);
    memory->versions[memory->next++ % REMEMBERED] = *version;
    pthread_mutex_unlock(&memory->lock);
}

/* Stamps move in ticks, or on some file systems in seconds: a fresh file could change unseen. */
static bool has_settled(const struct stat *info)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return in_ns(now) - in_ns(info->st_ctim) > (info->st_ctim.tv_nsec ? TICK_NS : 2L * SECOND_NS);
}

int part_verify(struct part_memory *memory, int fd, const struct snapshot_part *part)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    if (!S_ISREG(info.st_mode) || (uint64_t)info.st_size != part->size)
        return -EBADMSG;
    struct version version = {
        {(int64_t)info.st_dev, (int64_t)info.st_ino, info.st_size, in_ns(info.st_ctim)}};
    memcpy(version.sum, part->sum, PART_SUM_SIZE);
    if (is_remembered(memory, &version))
        return 0;
    bool is_worth_it = part->size > BLOCK && has_settled(&info);
    AUTO_PART_WRITER writer = part_writer_new(-1, part->size);
    struct snapshot_part found;
    part_add_range(writer, fd, 0, part->size);
    int rc = part_finish(writer, &found);
    if (rc == 0 && strcmp(found.sum, part->sum) != 0)
        return -EBADMSG;
    if (rc == 0 && is_worth_it)
        remember(memory, &version);
    return rc;
}
