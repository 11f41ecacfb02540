#!/bin/bash
# The three guides of the manual and the README's ways in, each from start to end, at both levels.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt curl git openssl
venv=$(need_test_venv)
"$venv/bin/pytest" tests/slow/guides "$@"
