/* Which of some runs want a processor, and which merely wait. */
#pragma once

#include "engine/engine.h"

struct demand;
struct demand_entry;

struct load {
    unsigned runs;        /* that want one */
    uint64_t youngest_ms; /* the age of the newest of those */
    unsigned starting;    /* whose code has not been seen to run */
};

/* Release it with free(), once it is empty. */
struct demand *demand_new(void);
/* It counts as wanting one until demand_look() sees otherwise. */
struct demand_entry *demand_add(struct demand *demand, const struct run *run);
void demand_remove(struct demand *demand, struct demand_entry *entry);

/* Looks at a bounded number of the runs that have not been looked at lately. */
void demand_look(struct demand *demand);
struct load demand_load(const struct demand *demand);
