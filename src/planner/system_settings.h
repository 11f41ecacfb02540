/* The settings that programs in /usr keep outside it, and can't start without. */
#pragma once

#include "base/strlist.h"

/* Adds those that this host has, and that anyone on it may read. */
void system_settings_list(struct strlist *paths);
