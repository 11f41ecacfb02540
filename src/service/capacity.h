/* What this process has to run things with. */
#pragma once

/* Those that its affinity and the quotas of its cgroups leave it, rounded up. */
unsigned capacity_processors(void);
/* The processes and threads that its cgroups allow in all; UINT_MAX if they set no limit. */
unsigned capacity_tasks(void);
/* How many more descriptors it can open; any number past `enough` is given as that. */
unsigned capacity_descriptors(unsigned enough);
