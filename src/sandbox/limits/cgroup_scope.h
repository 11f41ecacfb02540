/* A cgroup of our own from the user's systemd, for an ordinary user who has none. */
#pragma once

/* Where that is to be had, starts this program again inside one, with the same pid and arguments.
 * Otherwise it returns. It takes tens of milliseconds, so it is for commands that stay.
 * Call it before starting any child: it also takes over a cgroup that is already delegated. */
void cgroup_seek_scope(char **argv);
