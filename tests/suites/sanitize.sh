#!/bin/bash
# The unit tests, and the fast tests that reach the most C, under AddressSanitizer and
# UndefinedBehaviorSanitizer. `sanitize.sh tests` runs all the fast tests.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

# A server's or a helper's report would otherwise go where no test looks.
reports=$(mktemp -d)
chmod 1777 "$reports"
trap 'rm -rf "$reports"' EXIT
export ASAN_OPTIONS=log_path=$reports/asan UBSAN_OPTIONS=log_path=$reports/ubsan:print_stacktrace=1

(($#)) || set -- tests/{access,audit,cli,engine,mcp_server,network,policy,secret_keys,service,sessions,snapshots} \
    tests/broker/test_broker_{files,processes,sockets}.py tests/limits/test_metering.py \
    tests/files/test_{transfers,file_calls}.py \
    -k 'not (landlock and (access or transfers or file_calls or sessions or snapshots or audit or service or mcp_server or secret_keys))'
status=0
env -u FUMEHOOD_BINARY BUILD="$BUILD-sanitize" \
    CMAKE_ARGS="-DFUMEHOOD_SANITIZE=ON -DFUMEHOOD_WERROR=ON" tests/run -m '' "$@" || status=$?
if [[ -n $(ls "$reports") ]]; then
    head -n 60 "$reports"/*
    exit 1
fi
exit "$status"
