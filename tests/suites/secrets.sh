#!/bin/bash
# Real clients call a host that has a secret, with no setting of their own, against mocks on loopback.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt curl git openssl python3-venv
command -v javac >/dev/null || need_apt default-jdk-headless
for tool in cargo:rust go:go-nocgo npm:nodejs; do
    command -v "${tool%:*}" >/dev/null || PATH=$(need_conda "${tool#*:}" "${tool#*:}")/bin:$PATH
done
venv=$(need_venv secrets --compile-bytecode requests==2.34.2 httpx==0.29.0 aiohttp==3.14.5 \
    websockets==17.4 openai==3.76.1 anthropic==2.25.0)
"$venv/bin/pytest" tests/slow/secrets "$@"
