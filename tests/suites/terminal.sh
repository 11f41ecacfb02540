#!/bin/bash
# --tty under tmux, with bash, vim, less and git, and WebSockets through a forwarded port: at both
# levels, locally and against a server.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt tmux vim less git
"$(need_venv terminal websockets)/bin/pytest" tests/slow/terminal "$@"
