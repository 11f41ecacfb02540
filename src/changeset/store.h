/* The folders in which change sets are kept: one for each tenant, with one inside it for each set.
 * Every call blocks. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strlist.h"

#define STORE_ID_SIZE 13

/* NULL with no home. The caller frees it. */
char *store_home(void);
/* Opens a tenant's folder, which it makes if need be. `path`, unless NULL, gets its real path. */
int store_open(const char *tenant, char **path, struct err *err);
/* The ids of its sets. It clears away what a crash left half removed. */
int store_ids(int store_fd, struct strlist *ids, struct err *err);

/* Makes a set's folder, and holds it for as long as the returned descriptor is open. */
int store_add(int store_fd, char id[STORE_ID_SIZE], struct err *err);
/* ERR_NOT_FOUND for any text that is not the id of a set here. */
int store_open_set(int store_fd, const char *id, struct err *err);
int store_refuse_missing(const char *id, struct err *err);
/* Does an engine hold it, through another descriptor? */
bool store_is_held(int store_fd, int set_fd);
/* Waits for whoever else is at work on the set. Closing the returned descriptor unlocks it. */
int store_lock_set(int store_fd, const char *id, int set_fd, struct err *err);
/* The same for all who would write to a host's folder, whatever their set or tenant. */
int store_lock_folder(int store_fd, int folder_fd, struct err *err);
/* The set vanishes at once, and then its files go. */
int store_remove(int store_fd, const char *id, struct err *err);

/* Writes a file of a set whole. With `durably`, it outlasts a loss of power. */
int store_write_file(int set_fd, const char *name, struct bytes data, bool durably,
                     struct err *err);
/* A time that is after that of every file changed so far, and not after that of any later one. */
int64_t store_mark_time(int set_fd);
