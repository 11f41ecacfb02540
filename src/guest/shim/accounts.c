/* A run can't read the host's /etc/passwd and /etc/group. Where the C library finds nothing, it
 * gets the accounts that a private root would hold: its own, root and nobody. */
#include "shim.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static char *variable_or(const char *name, char *otherwise)
{
    char *value = getenv(name);
    return value ? value : otherwise;
}

/* `key` is a name or an id. */
static bool matches(long key, bool by_name, const char *name, unsigned id)
{
    return by_name ? strcmp((const char *)key, name) == 0 : (unsigned)key == id;
}

static bool find_user(long key, bool by_name, void *entry)
{
    const struct passwd users[] = {
        {variable_or("USER", "sandbox"), "x", getuid(), getgid(), "", variable_or("HOME", "/"),
         "/bin/sh"},
        {"root", "x", 0, 0, "", "/root", "/bin/sh"},
        {"nobody", "x", NOBODY, NOBODY, "", "/nonexistent", "/bin/false"},
    };
    for (size_t i = 0; i < sizeof users / sizeof *users; i++) {
        if (matches(key, by_name, users[i].pw_name, users[i].pw_uid)) {
            *(struct passwd *)entry = users[i];
            return true;
        }
    }
    return false;
}

static bool find_group(long key, bool by_name, void *entry)
{
    static char *no_members[] = {NULL};
    const struct group groups[] = {
        {"root", "x", 0, no_members},
        {variable_or("USER", "sandbox"), "x", getgid(), no_members},
        {"nogroup", "x", NOBODY, no_members},
    };
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        if (matches(key, by_name, groups[i].gr_name, groups[i].gr_gid)) {
            *(struct group *)entry = groups[i];
            return true;
        }
    }
    return false;
}

/* Defines `name`, and `name_r`. */
#define LOOK_UP(name, type, find, by_name)                                                         \
    int shim_##name##_r(long key, void *entry, long buffer, long size, void **found)               \
        REPLACES(name##_r);                                                                        \
    int shim_##name##_r(long key, void *entry, long buffer, long size, void **found)               \
    {                                                                                              \
        static function next;                                                                      \
        int rc =                                                                                   \
            (int)shim_next(&next, #name "_r")(key, (long)entry, buffer, size, (long)found, 0, 0);  \
        if (*found || rc == ERANGE)                                                                \
            return rc;                                                                             \
        *found = find(key, by_name, entry) ? entry : NULL;                                         \
        return 0;                                                                                  \
    }                                                                                              \
    void *shim_##name(long key) REPLACES(name);                                                    \
    void *shim_##name(long key)                                                                    \
    {                                                                                              \
        static function next;                                                                      \
        static struct type entry;                                                                  \
        void *found = (void *)shim_next(&next, #name)(key, 0, 0, 0, 0, 0, 0);                      \
        errno = 0;                                                                                 \
        return found ? found : find(key, by_name, &entry) ? &entry : NULL;                         \
    }

LOOK_UP(getpwuid, passwd, find_user, false)
LOOK_UP(getpwnam, passwd, find_user, true)
LOOK_UP(getgrgid, group, find_group, false)
LOOK_UP(getgrnam, group, find_group, true)
