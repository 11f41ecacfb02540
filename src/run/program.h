/* A request that has been given a pool, as the stages of its run see it. Nothing in it changes from
 * then on, so workers may read it. */
#pragma once

#include "planner/languages.h"
#include "pool/setup.h"
#include "run/request.h"

struct program {
    struct request request;
    const struct pool_setup *setup;
    const struct language *language; /* NULL for REQUEST_EXEC */
    struct bytes code;               /* as its interpreter gets it */
};

static inline bool program_is_python(const struct program *program)
{
    return program->language && program->language->kind == LANGUAGE_PYTHON;
}

/* What is executed. */
static inline const char *program_command(const struct program *program)
{
    return program->language ? program->language->command[0] : program->request.args.items[0];
}
