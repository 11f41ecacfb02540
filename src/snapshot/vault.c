#include "snapshot/vault.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/whole_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PAUSED_PREFIX "paused-"
#define HOLDER_PREFIX "holder-"
#define GONE_PREFIX "gone-"
#define HOLDER_MAX 256
/* A draft is locked within this time of its making. */
#define DRAFT_GRACE_S 60
/* Its folder, and the unfilled ends of its files. */
#define ENTRY_BYTES (8 * KIB)

static char *hashed_name(const char *prefix, const char *text)
{
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(text));
    return mem_printf("%s%.32s", prefix, hash);
}

int vault_open(struct vault vault, bool make, struct err *err)
{
    AUTO_FREE char *name = vault.tenant ? hashed_name("tenant-", vault.tenant) : mem_strdup("own");
    AUTO_FREE char *folder = path_absolute(vault.home, name);
    int rc = make ? path_make_dirs(AT_FDCWD, folder, 0700) : 0;
    if (rc < 0)
        return err_set(err, rc, "can't make %s, for snapshots.dir: %s", folder, strerror(-rc));
    AUTO_FD fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return err_sys(err, "can't open %s, for snapshots.dir", folder);
    /* Kubernetes opens a volume to a pod's group each time that it mounts it. */
    if (info.st_uid != geteuid() || ((info.st_mode & 0077) && fchmod(fd, 0700) < 0))
        return err_set(err, -EPERM, "%s, for snapshots.dir, must be ours and private", folder);
    return fd_take(&fd);
}

static bool is_snapshot_id(const char *text)
{
    size_t len = strspn(text, "0123456789abcdef-");
    return len == CODEC_UUID_SIZE - 1 && !text[len];
}

char *vault_name(const struct vault_key *key)
{
    if (key->kind == VAULT_PAUSED)
        return hashed_name(PAUSED_PREFIX, key->id);
    return mem_printf("%s", is_snapshot_id(key->id) ? key->id : "");
}

static const char *noun_of(const struct vault_key *key)
{
    return key->kind == VAULT_PAUSED ? "paused session" : "snapshot";
}

static int refuse_missing(const struct vault_key *key, struct err *err)
{
    return err_refuse(err, ERR_NOT_FOUND, "there is no %s \"%.100s\"", noun_of(key), key->id);
}

/* Its type is known before it is opened, since opening a device may do something. */
static int open_regular(int folder, const char *name, int flags)
{
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return S_ISREG(info.st_mode) ? fd_open_beneath(folder, name, flags, 0) : -EBADMSG;
}

static bool is_damage(int code)
{
    return code == -ENOENT || code == -EBADMSG || code == -EMSGSIZE;
}

static int read_manifest(int folder, struct buf *text)
{
    AUTO_FD fd = open_regular(folder, VAULT_MANIFEST, O_RDONLY);
    return fd < 0 ? fd : fd_read_all(fd, text);
}

/* The lock's time is not enough, since a copy of the store may not have kept it. */
static bool has_expired(int folder)
{
    struct stat info;
    time_t now = time(NULL);
    if (fstatat(folder, VAULT_LOCK, &info, AT_SYMLINK_NOFOLLOW) < 0 || info.st_mtime >= now)
        return false;
    AUTO_BUF text = buf_with_max(SNAPSHOT_MANIFEST_MAX);
    AUTO_DESCRIPTION about = {0};
    int rc = read_manifest(folder, &text);
    if (rc < 0)
        return is_damage(rc);
    return snapshot_description_read(buf_bytes(&text), &about, NULL) < 0 ||
           about.expires < (uint64_t)now;
}

/* `code` is from vault_open(). Sessions are looked for also by a server that could never pause one.
 */
static bool is_absent(int code, enum vault_kind kind)
{
    return code == -ENOENT || code == -ENOTDIR || (code == -EACCES && kind == VAULT_PAUSED);
}

/* A key's own folder, and the one that holds it. */
struct spot {
    int vault_fd, fd;
    char *name;
};

#define AUTO_SPOT CLEANUP(spot_close) struct spot

static void spot_close(struct spot *spot)
{
    fd_close(&spot->fd);
    fd_close(&spot->vault_fd);
    free(spot->name);
}

static int spot_open(const struct vault_key *key, struct spot *spot, struct err *err)
{
    *spot = (struct spot){-1, -1, vault_name(key)};
    int rc = spot->vault_fd = spot->name[0] ? vault_open(key->vault, false, err) : -ENOENT;
    if (rc >= 0 && (rc = spot->fd =
                        fd_open_beneath(spot->vault_fd, spot->name, O_RDONLY | O_DIRECTORY, 0)) < 0)
        err_set(err, rc, "can't open the %s: %s", noun_of(key), strerror(-rc));
    if (rc == -ENOENT || rc == -ENOTDIR || rc == -ELOOP || is_absent(spot->vault_fd, key->kind) ||
        (rc >= 0 && key->kind == VAULT_PAUSED && has_expired(spot->fd)))
        return refuse_missing(key, err);
    return rc < 0 ? rc : 0;
}

static int explain(int code, const char *name, struct err *err)
{
    if (is_damage(code))
        return err_refuse(err, ERR_INVALID, "it is damaged: its file '%s' %s", name,
                          code == -ENOENT ? "is missing" : "is not as it was written");
    return err_set(err, code, "its file '%s' can't be read: %s", name, strerror(-code));
}

static int read_description(int folder, const struct vault *vault, enum vault_kind kind,
                            const char *name, struct snapshot_description *out, struct err *err)
{
    AUTO_BUF text = buf_with_max(SNAPSHOT_MANIFEST_MAX);
    int rc = read_manifest(folder, &text);
    if (rc < 0)
        return explain(rc, VAULT_MANIFEST, err);
    if ((rc = snapshot_description_read(buf_bytes(&text), out, err)) < 0)
        return rc;
    AUTO_FREE char *its_name = vault_name(&(struct vault_key){*vault, kind, out->id});
    if (!text_same(its_name, name) || !text_same(out->tenant, vault->tenant))
        return err_refuse(err, ERR_INVALID,
                          "it was made under another name, or for another tenant");
    return 0;
}

/* One that was removed while we read it is not damaged. */
static int blame(const struct vault_key *key, const struct spot *spot, int code, struct err *err)
{
    if (faccessat(spot->vault_fd, spot->name, F_OK, 0) < 0 && errno == ENOENT)
        return refuse_missing(key, err);
    return err_wrap(err, code, "can't use the %s %.100s", noun_of(key), key->id);
}

int vault_describe(const struct vault_key *key, struct snapshot_description *out, struct err *err)
{
    AUTO_SPOT spot;
    int rc = spot_open(key, &spot, err);
    if (rc < 0)
        return rc;
    rc = read_description(spot.fd, &key->vault, key->kind, spot.name, out, err);
    return rc < 0 ? blame(key, &spot, rc, err) : 0;
}

static int open_part(int folder, const char *name, const struct snapshot_part *part,
                     struct part_memory *memory, int *fd, struct err *err)
{
    int rc = *fd = open_regular(folder, name, O_RDONLY);
    if (rc >= 0)
        rc = part_verify(memory, *fd, part);
    return rc < 0 ? explain(rc, name, err) : 0;
}

int vault_load(const struct vault_key *key, struct part_memory *memory, struct snapshot *out,
               struct err *err)
{
    struct snapshot_description *about = &out->description;
    AUTO_SPOT spot;
    int rc = spot_open(key, &spot, err);
    if (rc < 0)
        return rc;
    rc = read_description(spot.fd, &key->vault, key->kind, spot.name, about, err);
    if (rc == 0)
        rc = open_part(spot.fd, VAULT_FILES, &about->files, memory, &out->files_fd, err);
    if (rc == 0 && about->image.sum[0])
        rc = open_part(spot.fd, VAULT_IMAGE, &about->image, memory, &out->image_fd, err);
    return rc < 0 ? blame(key, &spot, rc, err) : 0;
}

/* It vanishes at once, and then its files go. */
static int remove_entry(int vault_fd, const char *name)
{
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    AUTO_FREE char *gone = mem_printf(GONE_PREFIX "%s", uuid);
    if (renameat(vault_fd, name, vault_fd, gone) < 0)
        return -errno;
    fd_remove_tree(vault_fd, gone);
    return 0;
}

int vault_remove(const struct vault_key *key, struct err *err)
{
    AUTO_SPOT spot;
    int rc = spot_open(key, &spot, err);
    if (rc < 0 || (rc = remove_entry(spot.vault_fd, spot.name)) == 0)
        return rc;
    return rc == -ENOENT ? refuse_missing(key, err)
                         : err_set(err, rc, "can't remove the %s: %s", noun_of(key), strerror(-rc));
}

static int try_lock(int folder)
{
    AUTO_FD fd = open_regular(folder, VAULT_LOCK, O_RDWR);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : fd_take(&fd);
}

int vault_claim(const struct vault_key *key, struct err *err)
{
    AUTO_SPOT spot;
    int rc = spot_open(key, &spot, err);
    if (rc < 0)
        return rc;
    AUTO_FD lock = try_lock(spot.fd);
    struct stat ours, named;
    /* Whoever had the lock may have resumed the session, and even paused it again. */
    if (lock == -EWOULDBLOCK || fstat(spot.fd, &ours) < 0 ||
        fstatat(spot.vault_fd, spot.name, &named, 0) < 0 || ours.st_ino != named.st_ino)
        return err_refuse(err, ERR_BUSY, "another engine is resuming the session");
    return lock < 0 ? blame(key, &spot, explain(lock, VAULT_LOCK, err), err) : fd_take(&lock);
}

static bool is_abandoned_draft(int folder)
{
    struct stat info;
    return fstat(folder, &info) == 0 && info.st_mtime + DRAFT_GRACE_S < time(NULL);
}

/* The next name that is of a kind, with its folder open. What is left over goes on the way. */
static const char *next_entry(DIR *dir, enum vault_kind *kind, int *folder)
{
    for (const struct dirent *entry; (entry = fd_next_entry(dir));) {
        const char *name = entry->d_name;
        fd_close(folder);
        if ((*folder = fd_open_beneath(dirfd(dir), name, O_RDONLY | O_DIRECTORY, 0)) < 0)
            continue;
        *kind = text_starts(name, PAUSED_PREFIX) ? VAULT_PAUSED : VAULT_SNAPSHOT;
        if (text_starts(name, GONE_PREFIX)) {
            fd_remove_tree(dirfd(dir), name);
        } else if (*kind == VAULT_PAUSED
                       ? has_expired(*folder)
                       : text_starts(name, VAULT_DRAFT_PREFIX) && is_abandoned_draft(*folder)) {
            AUTO_FD lock = try_lock(*folder);
            if (lock != -EWOULDBLOCK)
                remove_entry(dirfd(dir), name);
        } else if (*kind == VAULT_PAUSED || is_snapshot_id(name)) {
            return name;
        }
    }
    return NULL;
}

static uint64_t size_of(int folder, const char *name)
{
    struct stat info;
    return fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ? 0 : (uint64_t)info.st_size;
}

struct vault_use vault_measure(int vault_fd)
{
    struct vault_use use = {0};
    enum vault_kind kind;
    AUTO_FD folder = -1;
    AUTO_DIR dir = fd_open_dir(vault_fd, ".");
    while (dir && next_entry(dir, &kind, &folder)) {
        use.bytes += ENTRY_BYTES + size_of(folder, VAULT_MANIFEST) + size_of(folder, VAULT_FILES) +
                     size_of(folder, VAULT_IMAGE);
        use.paused += kind == VAULT_PAUSED;
    }
    return use;
}

int vault_list(struct vault vault, enum vault_kind kind, vault_visit *visit, void *context,
               struct err *err)
{
    AUTO_FD vault_fd = vault_open(vault, false, err);
    if (vault_fd < 0)
        return is_absent(vault_fd, kind) ? 0 : vault_fd;
    AUTO_DIR dir = fd_open_dir(vault_fd, ".");
    if (!dir)
        return err_sys(err, "can't list snapshots.dir");
    enum vault_kind found;
    AUTO_FD folder = -1;
    for (const char *name; (name = next_entry(dir, &found, &folder));) {
        AUTO_DESCRIPTION about = {0};
        struct err why;
        if (found == kind && read_description(folder, &vault, kind, name, &about, &why) < 0) {
            snapshot_description_free(&about);
            about.id = mem_strdup(name);
            about.files.size = size_of(folder, VAULT_FILES) + size_of(folder, VAULT_IMAGE);
            strlist_add(&about.warnings, why.text);
        }
        if (found == kind)
            visit(context, &about);
    }
    return 0;
}

int vault_note_holder(const struct vault_key *key, const char *holder, struct err *err)
{
    AUTO_FREE char *name = hashed_name(HOLDER_PREFIX, key->id);
    AUTO_FD vault_fd = vault_open(key->vault, false, err);
    if (vault_fd < 0)
        return vault_fd;
    struct whole_file file;
    AUTO_FD fd = whole_file_begin(&file, vault_fd, NULL);
    int rc = fd < 0 ? fd : fd_write_all(fd, holder, strlen(holder));
    if (rc == 0 && (rc = whole_file_close(&fd)) == 0)
        rc = whole_file_replace(&file, vault_fd, name);
    if (rc == 0)
        return 0;
    whole_file_discard(&file, vault_fd);
    return err_set(err, rc, "can't note in snapshots.dir who has the session: %s", strerror(-rc));
}

char *vault_find_holder(const struct vault_key *key)
{
    AUTO_FREE char *name = hashed_name(HOLDER_PREFIX, key->id);
    AUTO_FD vault_fd = vault_open(key->vault, false, NULL);
    AUTO_FD fd = vault_fd < 0 ? -1 : open_regular(vault_fd, name, O_RDONLY);
    char text[HOLDER_MAX];
    return fd >= 0 && fd_read_text(fd, text, sizeof text) > 0 ? mem_strdup(text) : NULL;
}

void vault_forget_holder(const struct vault_key *key)
{
    AUTO_FREE char *name = hashed_name(HOLDER_PREFIX, key->id);
    AUTO_FD vault_fd = vault_open(key->vault, false, NULL);
    if (vault_fd >= 0)
        unlinkat(vault_fd, name, 0);
}
