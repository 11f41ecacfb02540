/* Classifies a run that has ended, and writes its result. */
#pragma once

#include "run/run.h"

/* `*network` gets the destinations that it asked the proxy for, if any. */
json_t *result_make(struct run *run, json_t **network);
