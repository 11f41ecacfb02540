#!/bin/bash
# HTTP clients, database drivers and package managers, against servers on loopback.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt openssl python3-venv postgresql
command -v mvn >/dev/null || need_apt maven default-jdk-headless
for tool in cargo:rust go:go-nocgo npm:nodejs; do
    command -v "${tool%:*}" >/dev/null || PATH=$(need_conda "${tool#*:}" "${tool#*:}")/bin:$PATH
done
venv=$(need_venv network --compile-bytecode requests httpx aiohttp==3.12.15 aiodns==3.5.0 \
    pycares==4.11.0 'psycopg[binary]==3.2.10' uv)
"$venv/bin/pytest" tests/slow/network "$@"
