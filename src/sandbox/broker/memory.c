/* Counts the memory that belongs to no process, where there is no cgroup to do it. Nothing here
 * looks at the caller, whose pid may mean nothing in our /proc at the namespaces level. */
#include "sandbox/broker/call.h"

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

static int reopen(const struct broker *broker, int fd)
{
    char name[32];
    snprintf(name, sizeof name, "self/fd/%d", fd);
    return (int)call_result(openat(broker->config.tree->proc_fd, name, O_RDWR | O_CLOEXEC));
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
    struct shared_memory *memory = &call->broker->memory;
    unsigned flags = (unsigned)call->args[1];
    if (memory->memfd_count == MEMFDS_MAX)
        count_memfds(memory);
    if (memory->memfd_count == MEMFDS_MAX)
        return -ENFILE;
    AUTO_FD first = memfd_create("fumehood", flags | MFD_ALLOW_SEALING | MFD_CLOEXEC);
    /* Leases do not see the descriptor that a memfd is born with, so neither side keeps that. */
    AUTO_FD ours = first < 0 ? -errno : reopen(call->broker, first);
    AUTO_FD theirs = ours < 0 ? ours : reopen(call->broker, first);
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
    struct shared_memory *memory = &call->broker->memory;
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
static uint64_t count_mappings(const struct broker *broker, const struct tree_list *members)
{
    const uint64_t *largest = broker->memory.largest_mappings;
    size_t made = broker->memory.mapping_count;
    size_t count = made ? mappings_count_shared(broker->config.tree, members) : 0;
    count = count < made ? count : made;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && bytes < MAPPING_BYTES_MAX; i++)
        bytes += largest[i < MAPPINGS_MAX ? i : MAPPINGS_MAX - 1];
    return bytes;
}

uint64_t broker_shared_bytes(struct broker *broker, const struct tree_list *members)
{
    return count_memfds(&broker->memory) + count_mappings(broker, members);
}
