#!/bin/bash
# Reviewed changes: many random trees, and an apply that is interrupted at each of its steps.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

venv=$(need_test_venv)
"$venv/bin/pytest" tests/slow/changes "$@"
