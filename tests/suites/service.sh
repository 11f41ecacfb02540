#!/bin/bash
# The service among the tools that surround it: nginx, schemathesis, openapi-typescript,
# Prometheus and rsyslog; and under chaos. CHAOS_KILLS=200 makes that a full drill.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt nginx-light nodejs openssl prometheus rsyslog
command -v npm >/dev/null || need_apt npm
node_packages=$CACHE/node-service
mkdir -p "$node_packages"
locked node-service npm install --silent --no-audit --no-fund --ignore-scripts \
    --prefix "$node_packages" openapi-typescript@7 typescript@5
venv=$(need_venv service schemathesis pyyaml)
PATH=$venv/bin:$node_packages/node_modules/.bin:$PATH:/usr/sbin \
    "$venv/bin/pytest" tests/slow/service "$@"
