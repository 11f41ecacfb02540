/* A result's list of denials: {kind, target, hint}, where the hint says what would work. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

/* The target of a network denial that pip met. */
#define DENIALS_PACKAGE_INDEX "the package index"

/* Appends one, unless it is there or the list is full. */
void denials_add(const struct policy *policy, enum level level, const char *kind,
                 struct bytes target, json_t *denials);
/* For a write to a guarded path. No grant would open it, so the usual hint would mislead. */
void denials_add_guarded(const char *path, json_t *denials);
void denials_add_read_only(const char *path, json_t *denials);
void denials_add_hidden(const char *path, json_t *denials);
/* For git, in a work directory whose git folder is not granted. */
void denials_add_git_folder(const char *path, json_t *denials);
/* A NULL target matches any. */
bool denials_has(const json_t *denials, const char *kind, const char *target);
bool denials_is_loopback(const char *target);
