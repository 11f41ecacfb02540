#!/bin/bash
# The tests that lie among the fast ones, but take too long for `make test`.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt curl git openssl
venv=$(need_test_venv)
"$venv/bin/pytest" -q -m lengthy "$@"
