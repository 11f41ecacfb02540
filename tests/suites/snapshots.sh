#!/bin/bash
# Snapshots and paused sessions: on servers and replicas, damaged and forged, and as each released
# format's commit wrote them. It builds those commits, so it needs the repository's history.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_build_tools
need_apt git
venv=$(need_venv snapshots xxhash==3.5.0)
FUMEHOOD_RELEASES=$CACHE/releases "$venv/bin/pytest" tests/slow/snapshots "$@"
