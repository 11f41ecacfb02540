#include "sandbox/broker/renames.h"

#include "base/path.h"
#include "sandbox/broker/paths.h"
#include "sandbox/lift.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A name in a folder of the overlay. */
struct place {
    int folder;
    char name[NAME_MAX + 1];
};

static void place_close(struct place *place)
{
    fd_close(&place->folder);
}

static bool is_in_overlay(const struct call *call, int fd)
{
    struct statx top, info;
    return statx(AT_FDCWD, call->config->overlay, 0, STATX_MNT_ID, &top) == 0 &&
           statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &info) == 0 &&
           (info.stx_mask & STATX_MNT_ID) && info.stx_mnt_id == top.stx_mnt_id;
}

static bool find_place(struct call *call, int their_fd, uint64_t address, struct place *place)
{
    char path[PATH_MAX];
    if (call_read_text(call, address, path, sizeof path) < 0)
        return false;
    for (size_t len = strlen(path); len > 0 && path[len - 1] == '/';)
        path[--len] = '\0';
    const char *name = path_name(path);
    if (strlen(name) > NAME_MAX || !path_is_plain(name))
        return false;
    memcpy(place->name, name, strlen(name) + 1);
    AUTO_FREE char *parent = mem_printf("%.*s.", (int)(name - path), path);
    place->folder = call_resolve(call, their_fd, parent, true);
    return place->folder >= 0 && is_in_overlay(call, place->folder);
}

static long prepare(struct call *call, const __u64 operands[4], unsigned flags)
{
    CLEANUP(place_close) struct place old = {-1};
    CLEANUP(place_close) struct place new = {-1};
    if (!find_place(call, (int)operands[0], operands[1], &old) ||
        !find_place(call, (int)operands[2], operands[3], &new))
        return CALL_CONTINUE;
    int rc = lift_folder(&call->config->lift, old.folder, old.name);
    if (rc == 0 && (flags & RENAME_EXCHANGE))
        rc = lift_folder(&call->config->lift, new.folder, new.name);
    return rc < 0 ? rc : CALL_CONTINUE;
}

long broker_rename_paths(struct call *call)
{
    const __u64 operands[] = {(__u64)AT_FDCWD, call->args[0], (__u64)AT_FDCWD, call->args[1]};
    return prepare(call, operands, 0);
}

long broker_rename_at(struct call *call)
{
    return prepare(call, call->args, call->number == SYS_renameat2 ? (unsigned)call->args[4] : 0);
}
