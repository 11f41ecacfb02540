/* A library that is preloaded at the landlock level, which has no mounts, so that /tmp and /dev/shm
 * seem to be the run's own, and /proc too. With a private root it is built of next.c, remap.c,
 * transfers.c, sanitizers.c, replacement.c, socket_pairs.c and private_root/ alone. It is a
 * convenience and never a wall: a program that goes around it is refused by the kernel or the
 * broker. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/socket.h>

/* Defines a function of the C library's under a name that its headers have not declared. */
#define REPLACES(name) __asm__(#name) __attribute__((visibility("default")))

/* On both architectures, integers and pointers travel in the same registers whatever their type,
 * in variadic calls too. So one signature passes on the arguments of any function here. */
typedef long (*function)(long, long, long, long, long, long, long);

/* The function that ours hides. `found` remembers it. */
function shim_next(function *found, const char *name);

/* Is it a file of optional settings that the run may not read? It may change errno. */
bool shim_seems_missing(const char *path);

/* Is it in a folder of an earlier sandbox? Then `buffer` has its path in this one. */
bool shim_follow_move(const char *path, char buffer[PATH_MAX]);

/* `path`, or its private stand-in, which is written to `buffer`. */
const char *shim_redirect(const char *path, char buffer[PATH_MAX]);

/* For an openat() that has failed with EACCES: a descriptor from the broker, or -1 and errno. */
int shim_open_proc(int folder, const char *path, int flags);

/* For an opendir() that has failed with EACCES: a stream if the path leads to /. It keeps errno. */
DIR *shim_open_top(const char *path);
/* For a readdir() that has failed with EBADF: the next entry, if it is such a stream. */
struct dirent *shim_read_top(DIR *folder, int errno_at_end);

/* Does the path lead to the caller's controlling terminal? It keeps errno. */
bool shim_is_own_terminal(int folder, const char *path);
#define SHIM_TERMINAL "/dev/tty"

/* SYS_bind or SYS_connect, for an address of IPv4 or IPv6. */
long shim_place_inet(long number, int fd, const struct sockaddr *address, socklen_t len);
bool shim_is_connected(int fd);

/* Is it what the broker gives in the place of a UDP socket? It keeps errno. */
bool shim_is_datagram(int fd);
/* If so, gives the name server's address in the place of none. `room` is what the caller has. */
void shim_name_datagram(int fd, void *address, socklen_t room, socklen_t *len);
