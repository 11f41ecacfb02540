#include "planner/view.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/path_trace.h"
#include "planner/system_settings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_MAX (128 * KIB)

/* Of /etc, only what programs need to work. */
static const char *const system_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/lsb-release",
    "/etc/mime.types",
    "/etc/protocols",
    "/etc/services",
    "/etc/matplotlibrc",
    "/etc/fonts",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf",
    "/etc/crypto-policies",
    "/etc/ca-certificates/extracted",
    "/sys/devices/system/cpu",
};

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};

/* Where work directories usually lie. Having them all lets such runs share one zone. */
static const char *const empty_folders[] = {
    "/proc", "/tmp",  "/dev/shm", "/dev/pts",     "/root",      "/var",
    "/opt",  "/srv",  "/mnt",     "/run",         "/media",     "/app",
    "/data", "/work", VIEW_HOME,  VIEW_WORKSPACE, VIEW_SCRIPTS,
};

static const char *const device_links[][2] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},
};

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        free(view->entries[i].path);
        free(view->entries[i].data);
    }
    free(view->entries);
    strlist_free(&view->trusted);
    strlist_free(&view->granted);
}

void view_add(struct view *view, enum grant_kind kind, const char *path, const char *data)
{
    view->entries = mem_resize(view->entries, view->count + 1, sizeof *view->entries);
    view->entries[view->count++] = (struct view_entry){kind, mem_strdup(path), mem_strdup(data)};
}

char *view_follow(struct view *view, enum grant_kind kind, const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return NULL;
    AUTO_TRACE trace = path_trace(path);
    if (trace.error) {
        errno = trace.error;
        return NULL;
    }
    for (size_t i = 0; i < trace.links.count; i++)
        view_add(view, GRANT_LINK, trace.links.items[i], trace.targets.items[i]);
    if (kind == GRANT_COPY &&
        (!S_ISREG(info.st_mode) || (uint64_t)info.st_size > COPY_MAX || (info.st_mode & 0111)))
        kind = GRANT_READ;
    if (kind != GRANT_DIR && strcmp(trace.end, "/") != 0)
        view_add(view, kind, trace.end, NULL);
    return mem_take(&trace.end);
}

int view_refuse_path(const char *key, const char *path, struct err *err)
{
    if (errno == ENOMEM || errno == EIO)
        return err_sys(err, "%s: %s", key, path);
    return err_refuse(err, ERR_INVALID, "%s: %s: %s", key, path, strerror(errno));
}

static void add_if_present(struct view *view, enum grant_kind kind, const char *path)
{
    free(view_follow(view, kind, path));
}

static void add_trusted(struct view *view, const char *path)
{
    AUTO_FREE char *real = view_follow(view, GRANT_READ, path);
    if (real)
        strlist_add_unique(&view->trusted, real);
}

/* A prefix may be a home, ~/.local or a project with a venv in its own folder. */
static bool holds_only_an_installation(const char *prefix, bool is_venv)
{
    static const char *const usual =
        " bin lib lib64 include share etc man pyvenv.cfg .gitignore .lock CACHEDIR.TAG ";
    const char *home = getenv("HOME");
    if (strcmp(prefix, "/") == 0 || (home && path_within(home, prefix)) ||
        text_ends(prefix, "/.local"))
        return false;
    AUTO_FREE char *inside = mem_printf("%s/.", prefix);
    AUTO_DIR dir = fd_open_dir(AT_FDCWD, inside);
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        AUTO_FREE char *word = mem_printf(" %s ", entry->d_name);
        if (is_venv ? !strstr(usual, word) : strstr(" .git .env .condarc envs ", word) != NULL)
            return false;
    }
    return dir != NULL;
}

static void add_prefix(struct view *view, const char *prefix, bool is_venv)
{
    static const char *const parts[] = {"lib",     "lib64", "pyvenv.cfg", "bin",
                                        "include", "ssl",   "share"};
    if (holds_only_an_installation(prefix, is_venv)) {
        add_trusted(view, prefix);
        return;
    }
    /* In a home, bin and share hold much else of the user's. */
    const char *home = getenv("HOME");
    bool personal = text_ends(prefix, "/.local") || (home && path_within(home, prefix));
    for (size_t i = 0; i < (personal ? 3 : COUNT_OF(parts)); i++) {
        AUTO_FREE char *path = mem_printf("%s/%s", prefix, parts[i]);
        add_trusted(view, path);
    }
}

static void add_interpreter(struct view *view, const struct interpreter *interpreter)
{
    for (size_t i = 0; i < interpreter->prefixes.count; i++)
        if (!path_within(interpreter->prefixes.items[i], "/usr") ||
            (i == 0 && interpreter->is_venv))
            add_prefix(view, interpreter->prefixes.items[i], i == 0 && interpreter->is_venv);
    add_trusted(view, interpreter->executable);
    for (size_t i = 0; i < interpreter->sites.count; i++)
        add_trusted(view, interpreter->sites.items[i]);
    if (interpreter->user_site)
        add_trusted(view, interpreter->user_site);
    for (size_t i = 0; i < interpreter->libraries.count; i++)
        if (!view_shows(view, interpreter->libraries.items[i]))
            add_trusted(view, interpreter->libraries.items[i]);
    /* sys.path is not granted, since a .pth file can put a home or a project on it. What is
     * visible of it anyway is the standard library. */
    for (size_t i = 0; i < interpreter->paths.count; i++)
        if (path_within(interpreter->paths.items[i], "/usr/lib") ||
            path_within(interpreter->paths.items[i], "/usr/local/lib"))
            strlist_add_unique(&view->trusted, interpreter->paths.items[i]);
    AUTO_FREE char *debian_hook =
        mem_printf("/etc/python%s/sitecustomize.py", interpreter->version);
    if (strlist_has(&interpreter->prefixes, "/usr"))
        add_if_present(view, GRANT_COPY, debian_hook);
}

void view_add_program(struct view *view, const char *program)
{
    AUTO_FREE char *folder = path_parent(program);
    AUTO_FREE char *prefix = text_ends(folder, "/bin") ? path_parent(folder) : mem_strdup(folder);
    add_prefix(view, prefix, false);
    add_trusted(view, program);
}

static int add_granted(struct view *view, const char *path, struct err *err)
{
    AUTO_FREE char *real = view_follow(view, GRANT_DIR, path);
    if (!real)
        return view_refuse_path("filesystem.read", path, err);
    if (path_within(real, "/proc") || (path_within(real, "/dev") && !path_within(real, "/dev/shm")))
        return err_refuse(err, ERR_INVALID,
                          "filesystem.read: %s: /proc and devices can't be granted", path);
    if (strcmp(real, "/") == 0)
        return path_trace_root(&view->granted) < 0 ? err_sys(err, "list /") : 0;
    strlist_add_unique(&view->granted, real);
    return 0;
}

int view_gather(struct view *view, const struct policy *policy,
                const struct interpreter *interpreter, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        add_if_present(view, GRANT_COPY, system_paths[i]);
    AUTO_STRLIST settings = {0};
    system_settings_list(&settings);
    for (size_t i = 0; i < settings.count; i++)
        add_if_present(view, GRANT_COPY, settings.items[i]);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (access(devices[i], F_OK) == 0)
            view_add(view, GRANT_DEVICE, devices[i], NULL);
    if (interpreter)
        add_interpreter(view, interpreter);

    for (size_t i = 0; i < policy->read.count; i++) {
        int rc = add_granted(view, policy->read.items[i], err);
        if (rc < 0)
            return rc;
    }
    for (size_t i = 0; i < view->granted.count; i++)
        view_add(view, GRANT_DATA, view->granted.items[i], NULL);
    return 0;
}

void view_add_fittings(struct view *view, const struct account *account, const char *home,
                       bool online)
{
    for (size_t i = 0; i < COUNT_OF(empty_folders); i++)
        view_add(view, GRANT_DIR, empty_folders[i], NULL);
    for (size_t i = 0; i < COUNT_OF(device_links); i++)
        view_add(view, GRANT_LINK, device_links[i][0], device_links[i][1]);

    /* The kernel shows each owner that the sandbox does not map as 65534. */
    AUTO_FREE char *passwd =
        mem_printf("%s%s:x:%u:%u::%s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
                   account->uid ? "root:x:0:0::/root:/bin/sh\n" : "", account->name, account->uid,
                   account->gid, home);
    AUTO_FREE char *own_group =
        account->gid ? mem_printf("%s:x:%u:\n", account->name, account->gid) : mem_strdup("");
    AUTO_FREE char *group = mem_printf("root:x:0:\n%snogroup:x:65534:\n", own_group);
    view_add(view, GRANT_FILE, "/etc/passwd", passwd);
    view_add(view, GRANT_FILE, "/etc/group", group);
    view_add(view, GRANT_FILE, "/etc/shadow", "");
    view_add(view, GRANT_FILE, "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n");
    AUTO_FREE char *sources =
        mem_printf("passwd: files\ngroup: files\nhosts: files%s\n", online ? " dns" : "");
    view_add(view, GRANT_FILE, "/etc/nsswitch.conf", sources);
    if (online)
        view_add(view, GRANT_FILE, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
}

/* A folder sorts straight before its contents; of two entries for one path, the stronger first. */
static int compare_entries(const void *left, const void *right)
{
    const struct view_entry *first = left, *second = right;
    const unsigned char *a = (const unsigned char *)first->path,
                        *b = (const unsigned char *)second->path;
    for (; *a && *a == *b; a++)
        b++;
    int order = (*a == '/' ? 1 : *a ? *a + 1 : 0) - (*b == '/' ? 1 : *b ? *b + 1 : 0);
    return order ? order : (int)first->kind - (int)second->kind;
}

static bool hides(const struct view_entry *above, const struct view_entry *entry)
{
    return above->kind == GRANT_DIR ? strcmp(entry->path, above->path) == 0
                                    : path_within(entry->path, above->path);
}

void view_settle(struct view *view)
{
    qsort(view->entries, view->count, sizeof *view->entries, compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        if (kept && hides(&view->entries[kept - 1], entry)) {
            free(entry->path);
            free(entry->data);
        } else {
            view->entries[kept++] = *entry;
        }
    }
    view->count = kept;
}

bool view_shows(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->count; i++)
        if (grant_is_zone_tree(view->entries[i].kind) && path_within(path, view->entries[i].path))
            return true;
    return false;
}
