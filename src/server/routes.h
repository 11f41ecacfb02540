/* The table of routes. assets/openapi.json describes them. */
#pragma once

#include "server/router.h"

extern const struct route routes[];
