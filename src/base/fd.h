/* Descriptors. All are close-on-exec from birth; failures are negative errnos. */
#pragma once

#include "base/buf.h"

#include <dirent.h>
#include <sys/types.h>

#define AUTO_FD CLEANUP(fd_close) int
#define AUTO_DIR CLEANUP(fd_close_dir) DIR *

/* The most descriptors that one message carries. */
#define FD_MESSAGE_MAX 64

/* Closes unless negative, sets to -1, and keeps errno. */
void fd_close(int *fd);
void fd_close_each(int *fds, size_t count);
void fd_close_dir(DIR **dir);
/* Moves a descriptor out of a scope-owned variable. */
int fd_take(int *fd);
/* Closes every descriptor from 3 up that is not in `keep`, whose negative entries are ignored. */
int fd_close_others(const int *keep, size_t count);
int fd_set_nonblocking(int fd);
/* Keeps a Unix socket's peer from sending descriptors, whose last close could make us wait. Before
 * Linux 6.16 it does nothing. */
int fd_refuse_rights(int socket);

int fd_write_all(int fd, const void *data, size_t len);
/* To the end of the file, or -EMSGSIZE at the buffer's maximum. */
int fd_read_all(int fd, struct buf *into);
int fd_read_file(int dir_fd, const char *path, struct buf *into);
/* One read from the start, for /proc and cgroup files. Ends with a NUL; returns the length. */
ssize_t fd_read_text(int fd, char *text, size_t size);
ssize_t fd_read_text_at(int dir_fd, const char *path, char *text, size_t size);
/* One write to an existing file. */
int fd_write_text_at(int dir_fd, const char *path, const char *text);
/* NULL with errno set on failure. Follows no final link. */
DIR *fd_open_dir(int dir_fd, const char *path);
/* The next entry other than "." and "..", or NULL. */
struct dirent *fd_next_entry(DIR *dir);
/* A sealed memory file that holds `data`. */
int fd_from_bytes(const char *name, struct bytes data);

/* Opens a path that hostile code controls: it stays beneath `dir_fd` and follows no link. */
int fd_open_beneath(int dir_fd, const char *path, int flags, mode_t mode);
/* Opens a path that had no link in it when it was checked, and fails if it has one now. */
int fd_open_real(int dir_fd, const char *path, int flags);
/* Gives the owner back its rights over a folder, following no link. */
void fd_unlock_dir(int dir_fd, const char *name);
/* Removes a tree whatever its depth and modes, following no link. */
int fd_remove_tree(int dir_fd, const char *name);

/* One message on a SOCK_SEQPACKET socket. Negative entries of `fds` arrive as -1 in their places.
 */
int fd_send(int socket, const void *data, size_t len, const int *fds, size_t count);
/* Fills all `count` entries of `fds`. Returns the message's length, or 0 when the peer is gone. */
ssize_t fd_receive(int socket, void *data, size_t size, int *fds, size_t count);
