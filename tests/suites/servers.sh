#!/bin/bash
# Programs that start servers or read /proc, inside both levels: Jupyter, Chromium, DuckDB and others.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

command -v chromium >/dev/null || need_apt chromium fonts-dejavu-core
"$(need_venv servers --compile-bytecode duckdb ipykernel psutil)/bin/pytest" tests/slow/servers "$@"
