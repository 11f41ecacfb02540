#include "audit/journal.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define JOURNAL_MAGIC 0x31306c6e726a6866 /* "fhjrnl01" */
/* The state and each slot take one block. None crosses a page, so a kill can't tear a write. */
#define BLOCK_SIZE 2048
#define SLOTS_MAX 65536
#define BRIEF_SEARCH_SLOTS 64
#define LOCK_MODE 0200

_Static_assert(sizeof(struct record_start) <= BLOCK_SIZE, "a slot holds a request");
_Static_assert(offsetof(struct record_start, request_id) == 0, "an empty slot starts with a NUL");

struct journal {
    int fd;
    int lock_fd;
    unsigned char *slots; /* what each slot is to this process */
    size_t slot_count;
};

enum { SLOT_NOT_OURS, SLOT_IDLE, SLOT_BUSY };

static off_t slot_offset(int slot)
{
    return (off_t)(slot + 1) * BLOCK_SIZE;
}

/* The lock belongs to the open file, so that two journals in one process exclude each other too. */
static int set_lock(int fd, off_t offset, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &lock) == 0 ? 0 : errno == EACCES ? -EAGAIN : -errno;
}

static int write_at(int fd, const void *data, size_t len, off_t offset)
{
    ssize_t written = pwrite(fd, data, len, offset);
    return written < 0 ? -errno : (size_t)written < len ? -ENOSPC : 0;
}

static int open_in(const char *folder, const char *name, int flags, mode_t mode)
{
    AUTO_FREE char *path = mem_printf("%s/%s", folder, name);
    int fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, mode);
    return fd < 0 ? -errno : fd;
}

static int make_lock_file(const char *folder)
{
    int fd = open_in(folder, "lock", O_WRONLY | O_CREAT, LOCK_MODE);
    if (fd == -ENOENT) {
        int rc = path_make_dirs(AT_FDCWD, folder, 0700);
        fd = rc < 0 ? rc : open_in(folder, "lock", O_WRONLY | O_CREAT, LOCK_MODE);
    }
    /* Undoes a `chmod -R`. A file system that keeps no modes refuses, and must still hold a log. */
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && (info.st_mode & 0444))
        fchmod(fd, info.st_mode & 0222);
    return fd;
}

static int make_in_memory(const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int journal_open(const char *folder, struct journal **out)
{
    AUTO_FD lock_fd = folder ? make_lock_file(folder) : make_in_memory("audit-lock");
    if (lock_fd < 0)
        return lock_fd;
    int fd = folder ? open_in(folder, "journal", O_RDWR | O_CREAT, 0600)
                    : make_in_memory("audit-journal");
    if (fd < 0)
        return fd;
    *out = mem_alloc(sizeof **out);
    **out = (struct journal){fd, fd_take(&lock_fd)};
    return 0;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    fd_close(&journal->fd);
    fd_close(&journal->lock_fd);
    free(journal->slots);
    free(journal);
}

static bool is_deleted(int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && info.st_nlink == 0;
}

bool journal_is_deleted(const struct journal *journal)
{
    return is_deleted(journal->fd) || is_deleted(journal->lock_fd);
}

/* A new or damaged journal reads as empty; the log itself then tells where the chain stands. */
static int read_state(int fd, struct journal_state *state)
{
    ssize_t len = pread(fd, state, sizeof *state, 0);
    if (len != sizeof *state || state->magic != JOURNAL_MAGIC) {
        memset(state, 0, sizeof *state);
        state->magic = JOURNAL_MAGIC;
    }
    state->head.hash[CHAIN_HASH_SIZE - 1] = state->announced.hash[CHAIN_HASH_SIZE - 1] = '\0';
    return len < 0 ? -errno : 0;
}

/* The kernel's waiting lock has no time limit, and a stopped process would hold the engine. */
static int wait_for_lock(int fd, unsigned patience_ms)
{
    uint64_t deadline = clock_ms() + patience_ms;
    int rc;
    for (useconds_t pause = 20; (rc = set_lock(fd, 0, F_WRLCK)) == -EAGAIN;) {
        if (clock_ms() >= deadline)
            return -ETIMEDOUT;
        usleep(pause);
        pause = pause < 1000 ? 2 * pause : pause;
    }
    return rc;
}

struct chain_head journal_peek(const char *folder)
{
    AUTO_FD fd = open_in(folder, "journal", O_RDONLY, 0);
    /* A reader of a copy, or of a read-only mount, does without the lock. */
    AUTO_FD lock_fd = open_in(folder, "lock", O_WRONLY, 0);
    struct journal_state state;
    if (fd < 0 || (lock_fd >= 0 && wait_for_lock(lock_fd, JOURNAL_PATIENCE_MS) < 0) ||
        read_state(fd, &state) < 0)
        return (struct chain_head){0};
    return state.head;
}

int journal_lock(struct journal *journal, unsigned patience_ms, struct journal_state *state)
{
    int rc = wait_for_lock(journal->lock_fd, patience_ms);
    if (rc == 0 && (rc = read_state(journal->fd, state)) < 0)
        journal_unlock(journal);
    return rc;
}

void journal_unlock(struct journal *journal)
{
    set_lock(journal->lock_fd, 0, F_UNLCK);
}

int journal_save(struct journal *journal, const struct journal_state *state)
{
    return write_at(journal->fd, state, sizeof *state, 0);
}

static unsigned slot_use(const struct journal *journal, int slot)
{
    bool known = journal->slots && (size_t)slot < journal->slot_count;
    return known ? journal->slots[slot] : SLOT_NOT_OURS;
}

static void set_slot_use(struct journal *journal, int slot, unsigned char use)
{
    size_t count = (size_t)slot + 1;
    if (count > journal->slot_count) {
        journal->slots = mem_resize(journal->slots, count, 1);
        memset(journal->slots + journal->slot_count, SLOT_NOT_OURS, count - journal->slot_count);
        journal->slot_count = count;
    }
    journal->slots[slot] = use;
}

/* 1 if the slot is filled, 0 if it is empty, -ENOENT past the last. */
static int read_slot(const struct journal *journal, int slot, struct record_start *start)
{
    /* The first release wrote no paths, so its last slot is shorter. */
    const ssize_t least = offsetof(struct record_start, touched_count);
    memset(start, 0, sizeof *start);
    ssize_t len = pread(journal->fd, start, sizeof *start, slot_offset(slot));
    return len < 0 ? -errno : len < least ? -ENOENT : start->request_id[0] != '\0';
}

/* A slot stays ours until we close, so that a busy engine takes no lock for a request. */
static int find_free_slot(struct journal *journal, bool briefly)
{
    const unsigned char *idle =
        journal->slots ? memchr(journal->slots, SLOT_IDLE, journal->slot_count) : NULL;
    if (idle)
        return (int)(idle - journal->slots);
    for (int slot = 0, tried = 0; slot < SLOTS_MAX; slot++) {
        if (slot_use(journal, slot) != SLOT_NOT_OURS)
            continue;
        if (briefly && ++tried > BRIEF_SEARCH_SLOTS)
            return -EAGAIN;
        int rc = set_lock(journal->lock_fd, slot_offset(slot), F_WRLCK);
        if (rc == -EAGAIN)
            continue;
        struct record_start found;
        if (rc < 0 || (rc = read_slot(journal, slot, &found)) <= 0)
            return rc == 0 || rc == -ENOENT ? slot : rc;
        set_lock(journal->lock_fd, slot_offset(slot), F_UNLCK); /* left for journal_adopt() */
    }
    return -EMFILE;
}

int journal_enter(struct journal *journal, const struct record_start *start, bool briefly)
{
    int slot = find_free_slot(journal, briefly);
    if (slot < 0)
        return slot;
    int rc = write_at(journal->fd, start, sizeof *start, slot_offset(slot));
    set_slot_use(journal, slot, rc < 0 ? SLOT_IDLE : SLOT_BUSY);
    return rc < 0 ? rc : slot;
}

int journal_leave(struct journal *journal, int slot)
{
    if (slot < 0 || slot >= SLOTS_MAX)
        return 0;
    int rc = write_at(journal->fd, "", 1, slot_offset(slot));
    if (rc == 0 && slot_use(journal, slot) == SLOT_BUSY)
        set_slot_use(journal, slot, SLOT_IDLE);
    return rc;
}

bool journal_holds(const struct journal *journal, int slot, const char *request_id)
{
    struct record_start start;
    return slot >= 0 && slot < SLOTS_MAX && read_slot(journal, slot, &start) == 1 &&
           strncmp(start.request_id, request_id, sizeof start.request_id) == 0;
}

bool journal_adopt(struct journal *journal, int *slot, struct record_start *start)
{
    for (int filled; *slot < SLOTS_MAX && (filled = read_slot(journal, *slot, start)) >= 0;
         ++*slot) {
        if (!filled || slot_use(journal, *slot) != SLOT_NOT_OURS ||
            set_lock(journal->lock_fd, slot_offset(*slot), F_WRLCK) < 0)
            continue;
        /* Its owner may have emptied it, or filled it anew, before it went. */
        if (read_slot(journal, *slot, start) == 1) {
            set_slot_use(journal, *slot, SLOT_BUSY);
            return true;
        }
        set_lock(journal->lock_fd, slot_offset(*slot), F_UNLCK);
    }
    return false;
}
