/* The key `network.rules`. Judging a request by them is the proxy's job. */
#pragma once

#include "policy/records.h"

extern const struct record_type request_rules_type;
