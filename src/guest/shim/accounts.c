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

/* Distributions number their accounts from 0, and people from 1000. An owner in this range is
 * called nobody, as under a private root; any other id is taken to be unused. */
enum { NOBODY = 65534, USUAL_IDS = 2000 };

static char *variable_or(const char *name, char *otherwise)
{
    char *value = getenv(name);
    return value ? value : otherwise;
}

enum key_kind { BY_ID, BY_NAME, BY_PLACE };

static bool matches(long key, enum key_kind kind, size_t place, const char *name, unsigned id)
{
    if (kind == BY_NAME)
        return strcmp((const char *)key, name) == 0;
    return kind == BY_ID ? (unsigned)key == id : (size_t)key == place;
}

static bool find_user(long key, enum key_kind kind, void *entry)
{
    const struct passwd users[] = {
        {variable_or("USER", "sandbox"), "x", getuid(), getgid(), "",
         variable_or("FUMEHOOD_HOME", variable_or("HOME", "/")), "/bin/sh"},
        {"root", "x", 0, 0, "", "/root", "/bin/sh"},
        {"nobody", "x", NOBODY, NOBODY, "", "/nonexistent", "/bin/false"},
    };
    for (size_t i = 0; i < sizeof users / sizeof *users; i++) {
        if (matches(key, kind, i, users[i].pw_name, users[i].pw_uid)) {
            *(struct passwd *)entry = users[i];
            return true;
        }
    }
    if (kind != BY_ID || (uid_t)key >= USUAL_IDS)
        return false;
    *(struct passwd *)entry = users[2];
    ((struct passwd *)entry)->pw_uid = (uid_t)key;
    return true;
}

static bool find_group(long key, enum key_kind kind, void *entry)
{
    static char *no_members[] = {NULL};
    const struct group groups[] = {
        {"root", "x", 0, no_members},
        {variable_or("USER", "sandbox"), "x", getgid(), no_members},
        {"nogroup", "x", NOBODY, no_members},
    };
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        if (matches(key, kind, i, groups[i].gr_name, groups[i].gr_gid)) {
            *(struct group *)entry = groups[i];
            return true;
        }
    }
    if (kind != BY_ID || (gid_t)key >= USUAL_IDS)
        return false;
    *(struct group *)entry = (struct group){"nogroup", "x", (gid_t)key, no_members};
    return true;
}

/* Defines `name`, and `name_r`. */
#define LOOK_UP(name, type, find, kind)                                                            \
    int shim_##name##_r(long key, void *entry, long buffer, long size, void **found)               \
        REPLACES(name##_r);                                                                        \
    int shim_##name##_r(long key, void *entry, long buffer, long size, void **found)               \
    {                                                                                              \
        static function next;                                                                      \
        int rc =                                                                                   \
            (int)shim_next(&next, #name "_r")(key, (long)entry, buffer, size, (long)found, 0, 0);  \
        if (*found || rc == ERANGE)                                                                \
            return rc;                                                                             \
        *found = find(key, kind, entry) ? entry : NULL;                                            \
        return 0;                                                                                  \
    }                                                                                              \
    void *shim_##name(long key) REPLACES(name);                                                    \
    void *shim_##name(long key)                                                                    \
    {                                                                                              \
        static function next;                                                                      \
        static struct type entry;                                                                  \
        void *found = (void *)shim_next(&next, #name)(key, 0, 0, 0, 0, 0, 0);                      \
        errno = 0;                                                                                 \
        return found ? found : find(key, kind, &entry) ? &entry : NULL;                            \
    }

LOOK_UP(getpwuid, passwd, find_user, BY_ID)
LOOK_UP(getpwnam, passwd, find_user, BY_NAME)
LOOK_UP(getgrgid, group, find_group, BY_ID)
LOOK_UP(getgrnam, group, find_group, BY_NAME)

#define REWIND(name, place)                                                                        \
    void shim_##name(void) REPLACES(name);                                                         \
    void shim_##name(void)                                                                         \
    {                                                                                              \
        static function next;                                                                      \
        shim_next(&next, #name)(0, 0, 0, 0, 0, 0, 0);                                              \
        (place) = 0;                                                                               \
    }

/* Defines `name`, which lists ours if the C library lists none. */
#define LIST(name, type, find, place)                                                              \
    void *shim_##name(void) REPLACES(name);                                                        \
    void *shim_##name(void)                                                                        \
    {                                                                                              \
        static function next;                                                                      \
        static struct type entry;                                                                  \
        void *found = (void *)shim_next(&next, #name)(0, 0, 0, 0, 0, 0, 0);                        \
        errno = 0;                                                                                 \
        (place) = found ? INT_MAX : (place);                                                       \
        return found ? found : find((place)++, BY_PLACE, &entry) ? &entry : NULL;                  \
    }

static long next_user, next_group;

// clang-format off
LIST(getpwent, passwd, find_user, next_user) REWIND(setpwent, next_user) REWIND(endpwent, next_user)
LIST(getgrent, group, find_group, next_group)
REWIND(setgrent, next_group) REWIND(endgrent, next_group)
    // clang-format on
