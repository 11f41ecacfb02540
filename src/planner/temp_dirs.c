#include "planner/temp_dirs.h"

#include "planner/host_writes.h"
#include "sandbox/host.h"

#include <unistd.h>

/* NULL if $TMPDIR is unset. */
static const char *name_of(enum temp_dir place)
{
    const char *const names[TEMP_DIR_COUNT] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm",
                                               HOST_ACCOUNT_DIR};
    return names[place] && *names[place] ? names[place] : NULL;
}

temp_dir_set temp_dir_bit(enum temp_dir place)
{
    return 1U << place;
}

char *temp_dir_resolve(enum temp_dir place)
{
    const char *name = name_of(place);
    return name && access(name, W_OK | X_OK) == 0 ? realpath(name, NULL) : NULL;
}

temp_dir_set temp_dirs_within(const struct strlist *granted)
{
    temp_dir_set set = 0;
    for (enum temp_dir place = 0; place < TEMP_DIR_COUNT; place++)
        if (name_of(place) && host_writes_decides(granted, name_of(place)))
            set |= temp_dir_bit(place);
    return set;
}

char *temp_dirs_choose(temp_dir_set avoid, enum temp_dir *chosen)
{
    for (*chosen = 0; *chosen < TEMP_DIR_CHOICES; ++*chosen) {
        char *real = avoid & temp_dir_bit(*chosen) ? NULL : temp_dir_resolve(*chosen);
        if (real)
            return real;
    }
    return NULL;
}

char *temp_dirs_choose_for_bulk(temp_dir_set avoid)
{
    temp_dir_set in_memory = temp_dir_bit(TEMP_DIR_TMP) | temp_dir_bit(TEMP_DIR_SHM);
    const temp_dir_set tries[] = {avoid | in_memory, avoid, 0};
    enum temp_dir chosen;
    char *folder = NULL;
    for (size_t i = 0; !folder && i < COUNT_OF(tries); i++)
        folder = temp_dirs_choose(tries[i], &chosen);
    return folder ? folder : mem_strdup(name_of(TEMP_DIR_TMP));
}
