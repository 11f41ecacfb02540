/* Files into a workspace, as the run's user. A file that is there is replaced whole or not at all,
 * keeps its mode unless it is to be executable, and is never one that the policy guards. These
 * block, and any thread may call them. Errors are as workspace_explain() gives them. */
#pragma once

#include "run/changes.h"
#include "run/request.h"

/* Writes all the files before it replaces any, so a failure leaves the workspace as it was. Only if
 * it is being changed meanwhile can one come later, and then the error says how many are in place.
 * A link or a pipe in the way is an error. They don't count among `changes`, which may be NULL. */
int delivery_write_all(const struct workspace *workspace, const struct request_file *files,
                       size_t count, struct changes *changes, struct err *err);
/* Removes a file again, if it still has exactly that content. That is no change either. */
void delivery_withdraw(const struct workspace *workspace, struct request_file file,
                       struct changes *changes);

/* The most space that a file takes, with the folders that may have been made for it. */
uint64_t delivery_space(const char *path, uint64_t size);

/* One file that comes in pieces. It takes the place of a link or a pipe too. It needs nothing of
 * the workspace after delivery_begin(). */
struct delivery;

int delivery_begin(const struct workspace *workspace, const char *path, struct delivery **out,
                   struct err *err);
int delivery_add(struct delivery *delivery, struct bytes data, struct err *err);
int delivery_finish(struct delivery *delivery, struct err *err);
/* Unless it was finished, the old file stays. Accepts NULL. */
void delivery_free(struct delivery *delivery);
