#include "cli/fair_grants.h"

#include "base/fd.h"
#include "base/path.h"
#include "egress/target.h"
#include "planner/home.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* A folder that is too large to look through may hold anything. */
#define ENTRIES_MAX 20000
#define DEPTH_MAX 32

static const char *const key_names[] = {
    "id_*sa*",    "id_ed25519*",  "*key",        "*keys",      "*key.*", "*.pem",    "*.p12",
    "*.pfx",      "*.jks",        "*.keytab",    "*.kdbx",     "*.gpg",  "*.ppk",    "*.ovpn",
    "*.tfstate*", "*credential*", "*secret*",    "*password*", "*token", "*token.*", "*.env",
    ".env.*",     "*shadow*",     "kubeconfig*", ".aws",       ".gnupg", ".kube",    ".netrc",
    ".npmrc",     ".pypirc",      ".ssh",
};

/* Parts of these can be granted, but each holds the things of many. */
static const char *const too_wide[] = {"/etc", "/media", "/mnt",     "/opt",     "/srv",
                                       "/tmp", "/var",   "/var/lib", "/var/log", "/var/tmp"};
static const char *const never[] = {"/boot", "/dev", "/proc", "/run", "/sys", "/var/spool"};
/* The host executes or trusts what these hold. */
static const char *const never_written[] = {"/bin", "/etc",  "/lib", "/lib64",   "/nix",
                                            "/opt", "/sbin", "/usr", "/var/lib", "/var/log"};
static const char *const inner_domains[] = {"home.arpa", "internal", "local", "localdomain",
                                            "localhost"};

static bool within_any(const char *path, const char *const *tops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path_within(path, tops[i]))
            return true;
    return false;
}

static bool is_named_as_a_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(key_names); i++)
        if (fnmatch(key_names[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Its owner keeps it from others, or it is a socket or a device. */
static bool is_closed(const struct stat *info)
{
    bool is_plain = S_ISREG(info->st_mode) || S_ISDIR(info->st_mode) || S_ISLNK(info->st_mode);
    return !is_plain || !(info->st_mode & S_IROTH);
}

static bool starts_as_a_key(int parent, const char *name)
{
    char start[256];
    AUTO_FD file = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return file < 0 || fd_read_text(file, start, sizeof start) < 0 || strstr(start, "PRIVATE KEY");
}

struct look {
    bool heeds_names;
    unsigned entries;
};

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEPTH_MAX */
static bool holds_private(int parent, const char *name, unsigned depth, struct look *look)
{
    struct stat info;
    if (++look->entries > ENTRIES_MAX || depth > DEPTH_MAX ||
        fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || is_closed(&info) ||
        (look->heeds_names && is_named_as_a_key(path_name(name))))
        return true;
    if (!S_ISDIR(info.st_mode))
        return S_ISREG(info.st_mode) && starts_as_a_key(parent, name);
    AUTO_DIR dir = fd_open_dir(parent, name);
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));)
        if (holds_private(dirfd(dir), entry->d_name, depth + 1, look))
            return true;
    return !dir;
}

/* A home is often closed as a whole, and that says nothing of what is in it. */
static bool is_in_private_part_of_home(const char *path)
{
    AUTO_FREE char *home = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
    AUTO_FREE char *folder = mem_strdup(path);
    struct stat info;
    while (home && path_within(folder, home) && strlen(folder) > strlen(home)) {
        if (stat(folder, &info) < 0 || is_closed(&info) || is_named_as_a_key(path_name(folder)))
            return true;
        *strrchr(folder, '/') = '\0';
    }
    return false;
}

bool fair_is_narrow(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(too_wide); i++)
        if (path_within(too_wide[i], path))
            return false;
    return !home_is_or_holds_one(path) && !within_any(path, never, COUNT_OF(never));
}

bool fair_to_execute(const char *path)
{
    return fair_is_narrow(path) && !holds_private(AT_FDCWD, path, 0, &(struct look){true});
}

/* Honest code has such names as secrets.py and token.js. */
bool fair_to_load(const char *path)
{
    return fair_is_narrow(path) && !holds_private(AT_FDCWD, path, 0, &(struct look){false});
}

bool fair_to_read(const char *path)
{
    /* Hidden names are where programs keep their settings; the other is of other runs' folders. */
    return !strstr(path, "/.") && fnmatch("*/fumehood-*-*-*", path, 0) != 0 &&
           !is_in_private_part_of_home(path) && fair_to_execute(path);
}

bool fair_to_write(const char *path)
{
    AUTO_STRLIST folders = {0};
    path_list_folders(getenv("PATH"), &folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *real = realpath(folders.items[i], NULL);
        if (real && (path_within(path, real) || path_within(real, path)))
            return false;
    }
    return !within_any(path, never_written, COUNT_OF(never_written)) && fair_to_read(path);
}

char *fair_host(const char *text)
{
    struct target target;
    if (!target_parse(bytes_of(text), &target) ||
        (target.numeric ? ip_kind(&target.address) != IP_PUBLIC : !strchr(target.host, '.')))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(inner_domains); i++)
        if (target_within(&target, inner_domains[i]))
            return NULL;
    char entry[TARGET_TEXT_SIZE];
    bool is_usual = !target.port || (!target.numeric && (target.port == 80 || target.port == 443));
    return mem_strdup(is_usual ? target.host : target_text(entry, &target));
}
