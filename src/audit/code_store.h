/* The programs that a log keeps, by their hashes. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* `folder` is the log's. Any thread may call it. */
int code_store_add(const char *folder, const char *hash, struct bytes code, struct err *err);
