#include "sandbox/broker/memory.h"

#include "sandbox/limits/mappings.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Larger than any machine, and small enough that sums of it can't overflow. */
#define MAPPING_BYTES_MAX ((uint64_t)1 << 46)

enum { MEMFDS_MAX = 256, MAPPINGS_MAX = 256 };

struct shared_memory {
    int memfds[MEMFDS_MAX];
    size_t memfd_count;
    uint64_t largest_mappings[MAPPINGS_MAX]; /* sizes that were asked for, largest first */
    size_t mapping_count;                    /* may exceed MAPPINGS_MAX */
};

struct shared_memory *shared_memory_new(void)
{
    return mem_alloc(sizeof(struct shared_memory));
}

static int reopen(const struct call *call, int fd)
{
    char name[32];
    snprintf(name, sizeof name, "self/fd/%d", fd);
    return (int)call_result(openat(call->config->tree->proc_fd, name, O_RDWR | O_CLOEXEC));
}

/* A write lease is granted only while no other open file exists: in a process, behind a mapping or
 * in flight. An O_PATH descriptor does not count, and could open the file again, so we let go only
 * of one that is empty and can never grow. */
static bool retire(int memfd)
{
    if (fcntl(memfd, F_SETLEASE, F_WRLCK) < 0)
        return false;
    struct stat info;
    bool emptied = ftruncate(memfd, 0) == 0;
    fcntl(memfd, F_ADD_SEALS, F_SEAL_GROW);
    int seals = fcntl(memfd, F_GET_SEALS);
    fcntl(memfd, F_SETLEASE, F_UNLCK);
    return emptied && seals > 0 && (seals & F_SEAL_GROW) && fstat(memfd, &info) == 0 &&
           info.st_size == 0 && info.st_blocks == 0;
}

static uint64_t count_memfds(struct shared_memory *memory)
{
    uint64_t bytes = 0;
    for (size_t i = memory->memfd_count; i-- > 0;) {
        struct stat info;
        if (retire(memory->memfds[i])) {
            close(memory->memfds[i]);
            memory->memfds[i] = memory->memfds[--memory->memfd_count];
        } else if (fstat(memory->memfds[i], &info) == 0) {
            bytes += (uint64_t)info.st_blocks * 512;
        }
    }
    return bytes;
}

long broker_memfd_create(struct call *call)
{
    struct shared_memory *memory = call->memory;
    unsigned flags = (unsigned)call->args[1];
    if (memory->memfd_count == MEMFDS_MAX)
        count_memfds(memory);
    if (memory->memfd_count == MEMFDS_MAX)
        return -ENFILE;
    AUTO_FD first = memfd_create("fumehood", flags | MFD_ALLOW_SEALING | MFD_CLOEXEC);
    /* Leases do not see the descriptor that a memfd is born with, so neither side keeps that. */
    AUTO_FD ours = first < 0 ? -errno : reopen(call, first);
    AUTO_FD theirs = ours < 0 ? ours : reopen(call, first);
    if (theirs < 0)
        return theirs;
    /* Whoever opens the file during a lease signals us, and SIGIO would be fatal. */
    if (fcntl(ours, F_SETSIG, SIGURG) < 0)
        return -errno;
    memory->memfds[memory->memfd_count++] = fd_take(&ours);
    return call_give_fd(call, theirs, flags & MFD_CLOEXEC);
}

/* The length is in a register, and the object behind the mapping can never outgrow it. */
long broker_mmap(struct call *call)
{
    struct shared_memory *memory = call->memory;
    uint64_t page = (uint64_t)getpagesize();
    if (call->args[1] > MAPPING_BYTES_MAX)
        return -ENOMEM;
    uint64_t size = (call->args[1] + page - 1) / page * page;
    memory->mapping_count++;
    for (size_t i = 0; i < MAPPINGS_MAX && size; i++) {
        uint64_t here = memory->largest_mappings[i];
        if (size > here) {
            memory->largest_mappings[i] = size;
            size = here;
        }
    }
    return CALL_CONTINUE;
}

/* One mapped page keeps a whole object alive, and nothing tells which request made which object.
 * So the N objects that exist are charged the N largest requests. */
static uint64_t count_mappings(const struct shared_memory *memory, const struct tree *tree,
                               const struct tree_list *members)
{
    const uint64_t *largest = memory->largest_mappings;
    size_t made = memory->mapping_count;
    size_t count = made ? mappings_count_shared(tree, members) : 0;
    count = count < made ? count : made;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && bytes < MAPPING_BYTES_MAX; i++)
        bytes += largest[i < MAPPINGS_MAX ? i : MAPPINGS_MAX - 1];
    return bytes;
}

uint64_t shared_memory_bytes(struct shared_memory *memory, const struct tree *tree,
                             const struct tree_list *members)
{
    return count_memfds(memory) + count_mappings(memory, tree, members);
}
