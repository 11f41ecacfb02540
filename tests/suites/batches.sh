#!/bin/bash
# Batches and what they cost: the example on a real Ray cluster, spans with the OpenTelemetry SDK,
# streams of different limits, and a session's CPU time.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt g++ iproute2
"$(need_venv batches ray==2.61.0 opentelemetry-sdk==1.46.2)/bin/pytest" tests/slow/batches "$@"
