/* Paths, and the names of programs, modules, variables and users. */
#pragma once

#include "base/err.h"

/* Checks one piece of text, and returns its normal form, or NULL with `err` set. */
typedef char *key_normalizer(const char *text, const char *base_dir, struct err *err);

key_normalizer name_profile, name_path, name_program, name_module, name_package, name_call,
    name_variable, name_user, name_sink;
key_normalizer name_package_tool, name_toolchain, name_pattern;
/* $HOME, or what /etc/passwd says; NULL if neither does. The caller frees it. */
char *name_home(void);
