/* Detached mounts: taken from the host by the keeper, attached inside by others. */
#pragma once

#include "base/err.h"
#include "sandbox/plan.h"

/* The kernel's MOUNT_ATTR_ values, which glibc's and Linux's headers both define, and clash over.
 */
enum { TREE_READ_ONLY = 0x1, TREE_NOSUID = 0x2, TREE_NODEV = 0x4, TREE_NOEXEC = 0x8 };

/* A private copy of the mounts at `path`, which may pass through no link. */
int mount_copy(int dir_fd, const char *path, unsigned attributes, struct err *err);
/* Shows the files of the tree's owner as those of the plan's user, and stores new files as the
 * owner's. Needs real root, and a file system that can. */
int mount_map_owner(int tree_fd, const struct plan_settings *settings, struct err *err);
/* Attaches a tree at `path`, which may pass through no link. */
int mount_attach(int tree_fd, int dir_fd, const char *path, struct err *err);
/* Attaches it over what `point` is open on. `path` is for the message. */
int mount_over(int tree, int point, const char *path, struct err *err);
/* Makes what `fd` is open on a mount of its own. `path` is for the message. */
int mount_over_itself(int fd, const char *path, unsigned attributes, struct err *err);
/* Makes something of the tree's type to attach it to, in a file system of our own. */
int mount_make_point(int tree_fd, int dir_fd, const char *path, struct err *err);
int mount_tmpfs(const char *path, unsigned long flags, const char *options, struct err *err);
/* That one mount, not those beneath it. */
int mount_make_read_only(int dir_fd, const char *path, struct err *err);
