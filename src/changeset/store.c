#include "changeset/store.h"

#include "base/codec.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "changeset/file_state.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define GONE_PREFIX "gone-"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

char *store_home(void)
{
    AUTO_FREE char *state = path_user_dir("XDG_STATE_HOME", ".local/state");
    return state ? mem_printf("%s/changes", state) : NULL;
}

static char *tenant_folder(const char *home, const char *tenant)
{
    if (!tenant)
        return mem_printf("%s/own", home);
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(tenant));
    return mem_printf("%s/tenant-%.32s", home, hash);
}

int store_open(const char *tenant, char **path, struct err *err)
{
    AUTO_FREE char *home = store_home();
    if (!home)
        return err_set(err, -ENOENT,
                       "there is nowhere to keep changes: set XDG_STATE_HOME or HOME");
    AUTO_FREE char *folder = tenant_folder(home, tenant);
    int rc = path_make_dirs(AT_FDCWD, folder, 0700);
    if (rc < 0)
        return err_set(err, rc, "make %s, where changes are kept: %s", folder, strerror(-rc));
    AUTO_FD fd = open(folder, FOLDER_FLAGS);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || (path && !(*path = realpath(folder, NULL))))
        return err_sys(err, "open %s, where changes are kept", folder);
    if (info.st_uid != geteuid() || (info.st_mode & 0066))
        return err_set(err, -EPERM, "%s, where changes are kept, must be ours and private", folder);
    return fd_take(&fd);
}

static bool is_id(const char *text)
{
    size_t len = strspn(text, "0123456789abcdef");
    return len == STORE_ID_SIZE - 1 && !text[len];
}

/* Whoever has its lock is removing it. */
static int clear_away(int store_fd, const char *name)
{
    AUTO_FD fd = openat(store_fd, name, FOLDER_FLAGS);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? fd_remove_tree(store_fd, name) : 0;
}

int store_ids(int store_fd, struct strlist *ids, struct err *err)
{
    AUTO_DIR dir = fd_open_dir(store_fd, ".");
    if (!dir)
        return err_sys(err, "list the change sets");
    for (struct dirent *entry; (entry = fd_next_entry(dir));) {
        if (is_id(entry->d_name))
            strlist_add(ids, entry->d_name);
        else if (text_starts(entry->d_name, GONE_PREFIX))
            clear_away(store_fd, entry->d_name);
    }
    return 0;
}

/* Takes over the descriptor. */
static int locked(int fd, int how)
{
    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, how)) < 0)
        fd_close(&fd);
    return fd;
}

/* Under the store's lock, so that nobody finds it in the moment before it is held. */
int store_add(int store_fd, char id[STORE_ID_SIZE], struct err *err)
{
    char random[CODEC_UUID_SIZE];
    codec_uuid(random);
    snprintf(id, STORE_ID_SIZE, "%s", strrchr(random, '-') + 1);
    AUTO_FD lock = locked(openat(store_fd, ".", FOLDER_FLAGS), LOCK_EX);
    if (lock < 0 || mkdirat(store_fd, id, 0700) < 0)
        return err_sys(err, "make a change set");
    int fd = locked(openat(store_fd, id, FOLDER_FLAGS), LOCK_EX);
    return fd < 0 ? err_sys(err, "hold a change set") : fd;
}

int store_refuse_missing(const char *id, struct err *err)
{
    return err_refuse(err, ERR_NOT_FOUND,
                      "there is no change set %.64s; one is gone once nothing in it is left to "
                      "apply or discard",
                      id);
}

int store_open_set(int store_fd, const char *id, struct err *err)
{
    if (!is_id(id))
        return store_refuse_missing(id, err);
    int fd = openat(store_fd, id, FOLDER_FLAGS);
    if (fd >= 0)
        return fd;
    return errno == ENOENT ? store_refuse_missing(id, err)
                           : err_sys(err, "open the change set %s", id);
}

bool store_is_held(int store_fd, int set_fd)
{
    AUTO_FD lock = locked(openat(store_fd, ".", FOLDER_FLAGS), LOCK_SH);
    AUTO_FD trial = locked(openat(set_fd, ".", FOLDER_FLAGS), LOCK_SH | LOCK_NB);
    return lock < 0 || trial < 0;
}

int store_lock_set(int store_fd, const char *id, int set_fd, struct err *err)
{
    AUTO_FD fd = locked(openat(set_fd, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600), LOCK_EX);
    if (fd >= 0 && faccessat(store_fd, id, F_OK, 0) == 0)
        return fd_take(&fd);
    return errno == ENOENT ? store_refuse_missing(id, err)
                           : err_sys(err, "lock the change set %s", id);
}

/* Not the folder's own lock, which a run could take and keep. */
int store_lock_folder(int store_fd, int folder_fd, struct err *err)
{
    AUTO_FD fd = openat(store_fd, "../folders.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct stat info;
    if (fd < 0 || fstat(folder_fd, &info) < 0)
        return err_sys(err, "lock the folder");
    struct flock byte = {
        .l_type = F_WRLCK, .l_start = (off_t)(info.st_ino % INT32_MAX), .l_len = 1};
    if (TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &byte)) < 0)
        return err_sys(err, "lock the folder");
    return fd_take(&fd);
}

int store_remove(int store_fd, const char *id, struct err *err)
{
    AUTO_FREE char *gone = mem_printf(GONE_PREFIX "%s", id);
    if (renameat(store_fd, id, store_fd, gone) < 0 && errno != ENOENT)
        return err_sys(err, "remove the change set %s", id);
    /* The lock, unless its engine has it, keeps others from joining in. They try what stays. */
    int lock = locked(openat(store_fd, gone, FOLDER_FLAGS), LOCK_EX | LOCK_NB);
    fd_remove_tree(store_fd, gone);
    fd_close(&lock);
    return 0;
}

int store_write_file(int set_fd, const char *name, struct bytes data, bool durably, struct err *err)
{
    AUTO_FREE char *draft = mem_printf("%s.new", name);
    AUTO_FD fd = openat(set_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || fd_write_all(fd, data.data, data.len) < 0 || (durably && fsync(fd) < 0) ||
        renameat(set_fd, draft, set_fd, name) < 0 || (durably && fsync(set_fd) < 0))
        return err_sys(err, "write the change set's %s", name);
    return 0;
}

static int64_t touch(int fd)
{
    struct stat info;
    return futimens(fd, NULL) < 0 || fstat(fd, &info) < 0 ? 0 : file_state_of(&info).changed_ns;
}

/* Files are stamped from a clock that moves in ticks. Since Linux 6.13 the second touch moves it
 * on; before that, this waits for the next tick. */
int64_t store_mark_time(int set_fd)
{
    int64_t before = touch(set_fd), now = touch(set_fd);
    for (int tries = 0; now == before && tries < 40; tries++) {
        usleep(500);
        now = touch(set_fd);
    }
    return now;
}
