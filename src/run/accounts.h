/* The CPU time that each tenant's audit records have been charged with. */
#pragma once

#include <stdint.h>

struct accounts;

struct accounts *accounts_new(void);
void accounts_free(struct accounts *accounts);
/* A NULL tenant is the local caller. */
void accounts_add(struct accounts *accounts, const char *tenant, uint64_t cpu_us);
uint64_t accounts_cpu_us(const struct accounts *accounts, const char *tenant);
