/* Reads a file of certificates or a key that a setting names. Errors name the setting. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

int pem_file_read(const char *setting, const char *path, struct buf *into, struct err *err);
/* The same, for one that must hold a certificate. */
int pem_file_read_roots(const char *setting, const char *path, struct buf *into, struct err *err);
