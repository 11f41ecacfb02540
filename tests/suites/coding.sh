#!/bin/bash
# The coding profile on real work: Python, Node, Rust, Go and Maven projects, git, and a dev server.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt git python3-venv
command -v mvn >/dev/null || need_apt maven default-jdk-headless
for tool in cargo:rust go:go-nocgo npm:nodejs; do
    command -v "${tool%:*}" >/dev/null || PATH=$(need_conda "${tool#*:}" "${tool#*:}")/bin:$PATH
done
FUMEHOOD_TEST_MIRRORS=$CACHE/mirrors "$(need_venv coding)/bin/pytest" tests/slow/coding "$@"
