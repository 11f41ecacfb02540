#include "sandbox/guard_mounts.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "sandbox/mount.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* How long a file that must exist may be missing: some editors move it away and write a new one. */
#define ABSENCE_MAX_MS 1000
/* A run that makes files without end gets at most one part in this many of our time. */
#define REST_FACTOR 10
/* The host may replace a file again while we mount it. */
#define TRIES 64
/* At the top of the box's in-memory file system, which no run can reach. */
#define BLANK_FILE ".blank"
#define BLANK_FOLDER ".blanks"

/* A guard, a folder on the way to one, or the writable folder where the way starts. */
struct place {
    char *path;
    enum grant_kind kind; /* GRANT_DIR for a folder on the way; GRANT_WRITE for the start */
    int top_fd;           /* the start, since a run may be able to rename what lies above it */
    const char *beneath;  /* from there */
    int watch_fd;         /* for a folder */
    bool present;
    bool told; /* since the last demand */
    uint64_t missed_ms;
};

struct guard_mounts {
    struct place *places; /* each after the folder that it is in */
    size_t count;
    int scratch_fd;
    int signals_fd; /* -1 until the watching starts */
    uint64_t rest_until_ms;
    uint64_t give_up_ms; /* on a file that is missing; or 0 */
};

static struct place *find(const struct guard_mounts *guards, const char *path, enum grant_kind kind)
{
    for (size_t i = 0; i < guards->count; i++)
        if (guards->places[i].kind == kind && strcmp(guards->places[i].path, path) == 0)
            return &guards->places[i];
    return NULL;
}

static void add(struct guard_mounts *guards, struct bytes path, enum grant_kind kind, int top_fd,
                size_t top_len)
{
    AUTO_FREE char *copy = mem_copy(path.data, path.len);
    if (find(guards, copy, kind))
        return;
    const char *beneath = path.len > top_len ? copy + top_len + 1 : ".";
    guards->places = mem_resize(guards->places, guards->count + 1, sizeof *guards->places);
    guards->places[guards->count++] = (struct place){mem_take(&copy), kind, top_fd, beneath, -1};
}

static const char *top_of(const struct plan *box, const char *path)
{
    struct grant grant;
    PLAN_EACH (box, grant)
        if (grant.kind == GRANT_WRITE && path_within(path, grant.path) && path[strlen(grant.path)])
            return grant.path;
    return NULL;
}

/* Each folder on the way becomes a mount point too, or renaming it would free the name. */
static int add_guard(struct guard_mounts *guards, const struct plan *box, const struct grant *grant,
                     struct err *err)
{
    const char *path = grant->path,
               *top = grant->kind == GRANT_HIDDEN ? grant->data.data : top_of(box, path);
    if (!top)
        return err_set(err, -EINVAL, "the guard on %s is in no writable folder", path);
    const struct place *known = find(guards, top, GRANT_WRITE);
    int top_fd = known ? known->top_fd : fd_open_real(AT_FDCWD, top, O_PATH | O_DIRECTORY);
    if (top_fd < 0)
        return err_sys(err, "open %s", top);
    size_t top_len = strlen(top);
    add(guards, bytes_of(top), GRANT_WRITE, top_fd, top_len);
    for (const char *slash = path + top_len; (slash = strchr(slash + 1, '/'));)
        add(guards, (struct bytes){path, (size_t)(slash - path)}, GRANT_DIR, top_fd, top_len);
    add(guards, bytes_of(path), grant->kind, top_fd, top_len);
    return 0;
}

static bool stands(const struct place *place, int fd)
{
    struct statx info;
    struct statvfs system;
    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
           (!grant_is_guard(place->kind) ||
            (fstatvfs(fd, &system) == 0 && (system.f_flag & ST_RDONLY)));
}

static bool is_blank(const struct guard_mounts *guards, int fd)
{
    struct stat info, scratch;
    return fstat(fd, &info) == 0 && fstat(guards->scratch_fd, &scratch) == 0 &&
           info.st_dev == scratch.st_dev && !(info.st_mode & ALLPERMS);
}

static int mount_blank(const struct guard_mounts *guards, int fd, const char *path, struct err *err)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return err_sys(err, "examine %s", path);
    bool is_folder = S_ISDIR(info.st_mode);
    const char *name = is_folder ? BLANK_FOLDER : BLANK_FILE;
    if ((is_folder ? mkdirat(guards->scratch_fd, name, 0)
                   : mknodat(guards->scratch_fd, name, S_IFREG, 0)) < 0 &&
        errno != EEXIST)
        return err_sys(err, "hide %s", path);
    AUTO_FD blank = mount_copy(guards->scratch_fd, name, TREE_READ_ONLY, err);
    return blank < 0 ? blank : mount_over(blank, fd, path, err);
}

/* Unlike inotify, this draws on no quota of the user's, which a run could use up. */
static int watch_folder(struct place *place, int fd, struct err *err)
{
    place->watch_fd = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (place->watch_fd < 0 ||
        fcntl(place->watch_fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT) < 0)
        return err_sys(err, "watch %s", place->path);
    return 0;
}

/* -ENOENT if nothing has the name. */
static int mount_place(const struct guard_mounts *guards, struct place *place, bool watching,
                       struct err *err)
{
    bool is_folder = !grant_is_guard(place->kind), hides = place->kind == GRANT_HIDDEN;
    for (int try = 0; try < TRIES; try++) {
        AUTO_FD fd = fd_open_beneath(place->top_fd, place->beneath,
                                     O_PATH | (is_folder ? O_DIRECTORY : 0), 0);
        if (fd == -ENOENT || fd == -ENOTDIR)
            return -ENOENT;
        if (fd == -ELOOP)
            return err_set(err, fd, "%s has become a link", place->path);
        if (fd < 0)
            return err_sys(err, "open %s", place->path);
        /* The first mount is ours whatever is there, so that it covers the mounts beneath. */
        if (stands(place, fd) &&
            (hides ? is_blank(guards, fd) : is_folder || try > 0 || place->present))
            return is_folder && watching && place->watch_fd < 0 ? watch_folder(place, fd, err) : 0;
        fd_close(&place->watch_fd);
        int rc = hides ? mount_blank(guards, fd, place->path, err)
                       : mount_over_itself(fd, place->path, is_folder ? 0 : TREE_READ_ONLY, err);
        if (rc < 0 && rc != -ENOENT)
            return rc;
    }
    return err_set(err, -EBUSY, "%s is replaced faster than it can be mounted", place->path);
}

static void tell(struct place *place, const char *what, struct strlist *warnings)
{
    if (!place->told)
        strlist_push(warnings,
                     mem_printf("%s was made while the sandbox ran%s", place->path, what));
    place->told = true;
}

static int remove_barred(struct place *place, struct strlist *warnings, struct err *err)
{
    AUTO_FREE char *parent = path_parent(place->beneath);
    const char *name = path_name(place->beneath);
    AUTO_FD folder = fd_open_beneath(place->top_fd, parent, O_PATH | O_DIRECTORY, 0);
    struct stat info;
    if (folder >= 0 && fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        unlinkat(folder, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0) {
        tell(place, ", and has been removed: it would choose what the host executes", warnings);
        return 0;
    }
    /* The last two: it has been made again as something else, which we shall hear of. */
    bool is_gone = errno == ENOENT || errno == ENOTDIR || errno == EISDIR;
    return is_gone ? 0 : err_sys(err, "remove %s", place->path);
}

static int judge_absence(struct guard_mounts *guards, struct place *place,
                         enum guard_occasion occasion, struct err *err)
{
    if (place->kind != GRANT_GUARD || occasion == GUARD_END)
        return 0;
    place->missed_ms = place->missed_ms ? place->missed_ms : clock_ms();
    uint64_t last_ms = place->missed_ms + ABSENCE_MAX_MS;
    if (occasion == GUARD_DEMAND || clock_ms() >= last_ms)
        return err_set(err, -ENOENT, "%s is gone, and a run could put its own there", place->path);
    if (!guards->give_up_ms || last_ms < guards->give_up_ms)
        guards->give_up_ms = last_ms;
    return 0;
}

/* `warnings` is NULL while the box is being built. */
static int renew_place(struct guard_mounts *guards, struct place *place,
                       enum guard_occasion occasion, struct strlist *warnings, struct err *err)
{
    if (place->kind == GRANT_BARRED)
        return warnings ? remove_barred(place, warnings, err) : 0;
    int rc = mount_place(guards, place, warnings != NULL, err);
    if (rc == -ENOENT) {
        place->present = false;
        fd_close(&place->watch_fd);
        return judge_absence(guards, place, occasion, err);
    }
    if (warnings && !place->present && grant_is_guard(place->kind) && place->kind != GRANT_HIDDEN)
        tell(place, ", by it or by the host, which executes or trusts it; check what it holds",
             warnings);
    place->present = true;
    place->missed_ms = 0;
    return rc;
}

/* One failure must not leave a barred name in place, so it goes on to the end. */
static int renew_all(struct guard_mounts *guards, enum guard_occasion occasion,
                     struct strlist *warnings, struct err *err)
{
    int failure = 0;
    guards->give_up_ms = 0;
    for (size_t i = 0; i < guards->count; i++) {
        int rc = renew_place(guards, &guards->places[i], occasion, warnings, failure ? NULL : err);
        failure = failure ? failure : rc;
        guards->places[i].told &= occasion != GUARD_DEMAND;
    }
    return failure ? err_wrap(err, failure, "a guard can't be kept") : 0;
}

int guard_mounts_new(const struct plan *box, int scratch_fd, struct guard_mounts **out,
                     struct err *err)
{
    struct grant grant;
    int rc = 0;
    PLAN_EACH (box, grant) {
        if (rc < 0 || !grant_is_guard(grant.kind))
            continue;
        if (!*out) {
            *out = mem_alloc(sizeof **out);
            **out = (struct guard_mounts){.scratch_fd = scratch_fd, .signals_fd = -1};
        }
        rc = add_guard(*out, box, &grant, err);
    }
    return rc < 0 || !*out ? rc : renew_all(*out, GUARD_DEMAND, NULL, err);
}

static int take_signals(struct guard_mounts *guards, struct err *err)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    if (guards->signals_fd < 0 &&
        (sigprocmask(SIG_BLOCK, &set, NULL) < 0 ||
         (guards->signals_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)) < 0))
        return err_sys(err, "watch the guarded files");
    /* One may wait for the process, and one for its thread. */
    struct signalfd_siginfo pending[2];
    if (read(guards->signals_fd, pending, sizeof pending) < 0 && errno != EAGAIN)
        return err_sys(err, "watch the guarded files");
    return 0;
}

int guard_mounts_renew(struct guard_mounts *guards, enum guard_occasion occasion,
                       struct strlist *warnings, struct err *err)
{
    if (occasion == GUARD_END && guards->signals_fd < 0)
        return 0; /* no code ever ran here */
    uint64_t before_us = clock_work_us();
    int rc = take_signals(guards, err);
    if (rc == 0)
        rc = renew_all(guards, occasion, warnings, err);
    guards->rest_until_ms = clock_ms() + 1 + (clock_work_us() - before_us) * REST_FACTOR / 1000;
    return rc;
}

int guard_mounts_wait(const struct guard_mounts *guards, int *timeout_ms)
{
    uint64_t now = clock_ms();
    bool resting = now < guards->rest_until_ms;
    uint64_t until = resting ? guards->rest_until_ms : guards->give_up_ms;
    int left = until > now ? (int)(until - now) : 0;
    if (until && (*timeout_ms < 0 || left < *timeout_ms))
        *timeout_ms = left;
    return resting ? -1 : guards->signals_fd;
}

bool guard_mounts_overdue(const struct guard_mounts *guards)
{
    return guards->give_up_ms && clock_ms() >= guards->give_up_ms;
}
