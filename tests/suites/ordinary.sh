#!/bin/bash
# Large programs that people run in a sandbox: the JDK, Maven, Chromium, DuckDB, Node, uv, gdb.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt default-jdk-headless maven chromium gdb gcc
command -v node >/dev/null || need_apt nodejs
"$(need_venv ordinary duckdb uv matplotlib)/bin/pytest" tests/slow/ordinary "$@"
