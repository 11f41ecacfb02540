/* The exit statuses that every subcommand means alike. */
#pragma once

enum {
    EXIT_TIMEOUT = 124,
    EXIT_OURS = 125, /* our own failure, or a wrong call */
    EXIT_REJECTED = 126,
    EXIT_NOT_FOUND = 127,
};
