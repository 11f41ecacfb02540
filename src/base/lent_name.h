/* The name of a script of ours that lies in a workspace only while it runs. */
#pragma once

/* Matches each such name, for fnmatch() and for git. */
#define LENT_SCRIPT_PATTERN "*_fh" LENT_FOUR_DIGITS LENT_FOUR_DIGITS ".*"
#define LENT_FOUR_DIGITS "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
