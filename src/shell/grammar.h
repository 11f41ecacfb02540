/* Finds the simple commands of a shell script without running any of it. */
#pragma once

#include "shell/visitor.h"

void shell_parse(struct bytes script, const struct shell_visitor *visitor);
/* For `text` that the script has from `offset` on, in quotes. Offsets are still the script's. */
void shell_parse_quoted(struct bytes script, size_t offset, struct bytes text,
                        const struct shell_visitor *visitor);
