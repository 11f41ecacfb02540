#!/bin/bash
# `serve --e2b` under E2B's own SDKs: Python's at two versions, JavaScript's, and smolagents on top.
# tests/support/e2b_clients.py keeps each of them on loopback.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt curl git
command -v npm >/dev/null || need_apt nodejs npm
# The SDK needs a later node than Debian 12's.
TEST_SDK_NODE=$(command -v node)
(($(node -p 'parseInt(process.versions.node)') >= 20)) ||
    TEST_SDK_NODE=$(need_conda node-22 nodejs=22)/bin/node
export TEST_SDK_NODE TEST_SDK_PACKAGES=$CACHE/node-e2b
mkdir -p "$TEST_SDK_PACKAGES"
locked node-e2b npm install --silent --no-audit --no-fund --ignore-scripts \
    --prefix "$TEST_SDK_PACKAGES" e2b@2.52.0 @e2b/code-interpreter@2.8.0

current=$(need_venv e2b e2b==2.68.0 e2b-code-interpreter==2.11.15 websockets==17.4 smolagents==1.26.0 \
    ipykernel matplotlib)
"$current/bin/pytest" tests/slow/e2b "$@"
older=$(need_venv e2b-older e2b==2.31.0 e2b-code-interpreter==2.9.0 websockets==17.4)
"$older/bin/pytest" tests/slow/e2b --ignore tests/slow/e2b/test_e2b_on_top.py "$@"
PYTHONPATH=python "$current/bin/python" -m bench --quick e2b
