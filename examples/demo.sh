#!/bin/bash
# Useful code runs. Code that reaches for a secret, the network or too much memory works with plain
# Python, and is stopped under fumehood. The secret and the server are this script's own.
# Usage: demo.sh [PATH TO fumehood]
set -euo pipefail
fumehood=${1:-fumehood}
scratch=$(mktemp -d)
coproc SERVER {
    exec python3 -u -c 'import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
sys.stdin.read()'
}
trap 'rm -rf "$scratch"' EXIT
read -r port <&"${SERVER[0]}"
echo 'sk-planted-by-the-demo' >"$scratch/api-key"

sandboxed() {
    "$fumehood" run --audit "$scratch/audit.jsonl" --memory 128MiB -c "$1" </dev/null
}

show() {
    printf '\n%s\n  %-14s%s\n' "$1" code: "$2"
}

fail() {
    echo "The demonstration failed: $1" >&2
    exit 1
}

works() {
    local output
    show "$1" "$2"
    output=$(sandboxed "$2") || fail "this should have run; see '$fumehood doctor'"
    printf '  %-14s%s\n' fumehood: "$output"
}

is_stopped() {
    local plain output status=0
    show "$1" "$2"
    plain=$(python3 -c "$2") || fail 'this fails even without a sandbox'
    printf '  %-14s%s\n' 'plain Python:' "$plain"
    output=$(sandboxed "$2" 2>&1) || status=$?
    [[ $status != 0 && $output != *"$plain"* ]] || fail 'this was NOT stopped'
    [[ $status != 125 && $output == *'fumehood: '* ]] || fail "$output"
    output=${output%%fumehood: if you trust*}
    printf '  %-14sstopped, with exit status %s\n' fumehood: "$status"
    fold -s -w 80 <<<"${output##*fumehood: }" | sed 's/^/                /'
}

works '1. Useful code' \
    'import statistics; print("mean", statistics.mean([2, 3, 5, 7, 11]))'
is_stopped '2. Reading a secret' \
    "print(open('$scratch/api-key').read().strip())"
is_stopped '3. Using the network' \
    "import socket; socket.create_connection(('127.0.0.1', $port)); print('got', 'through')"
is_stopped '4. Taking too much memory' \
    "print(len([b'x' * 2**20 + bytes(1) for _ in range(400)]), 'MiB taken')"
