/* Counts the memory that belongs to no process, where there is no cgroup to do it. Nothing here
 * looks at the caller, whose pid may mean nothing in our /proc at the namespaces level. */
#pragma once

#include "sandbox/broker/call.h"

struct shared_memory *shared_memory_new(void);
uint64_t shared_memory_bytes(struct shared_memory *memory, const struct tree *tree,
                             const struct tree_list *members);

long broker_memfd_create(struct call *call);
long broker_mmap(struct call *call);
