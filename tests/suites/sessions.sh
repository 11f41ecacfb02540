#!/bin/bash
# The tests of sessions again, on the newest Python, and the slow ones.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

uv --version >/dev/null
newest=$(need_conda python-newest python=3.14)
venv=$(PYTHON=$newest/bin/python need_venv sessions --compile-bytecode ipython matplotlib pandas sympy)
"$venv/bin/pytest" tests/sessions tests/slow/sessions "$@"
