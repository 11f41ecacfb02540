#!/bin/bash
# --tty under tmux, with bash, vim, less and git, at both levels, locally and against a server.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt tmux vim less git procps
"$(need_venv terminal)/bin/pytest" tests/slow/terminal "$@"
