/* Shared by the filters' tables and the watchdog. */
#pragma once

/* The largest shared anonymous mapping that SYSCALLS_RATION allows, and so what each is charged. */
#define SYSCALLS_SMALL_MAPPING_BYTES (4 << 20)
