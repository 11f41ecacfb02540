#!/bin/bash
# Cross-compiles for arm64, and checks that build's seccomp filters by evaluating them. The binary
# itself is run by tests/emulated/arm64.sh. Arguments go to CMake.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

if [[ $(uname -m) == aarch64 ]]; then
    echo "This machine is arm64, so the ordinary build and tests cover it."
    exit 0
fi

need_apt gcc-aarch64-linux-gnu libc6-dev-arm64-cross libseccomp-dev cmake ninja-build
venv=$(need_test_venv)
sysroot=$CACHE/arm64-sysroot
python=$(/usr/bin/python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')

packages=(lib{jansson,event,expat1,yaml,sodium,seccomp,ssl,xxhash,cmocka,"$python"}-dev
    zlib1g-dev libcmocka0)

fetch_sysroot() {
    [[ -f $sysroot/complete && $(<"$sysroot/complete") == "${packages[*]}" ]] && return
    local package
    rm -rf "$sysroot" && mkdir "$sysroot" && cd "$sysroot" &&
        foreign_apt arm64 download "${packages[@]}" || return
    for package in *.deb; do
        dpkg-deb --extract "$package" . || return
    done
    rm ./*.deb && echo "${packages[*]}" >complete
}
locked arm64-sysroot fetch_sysroot

build=$BUILD/arm64
cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DFUMEHOOD_WERROR=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_FIND_ROOT_PATH="$sysroot" \
    -DCMAKE_C_FLAGS="${CFLAGS:-} -idirafter $sysroot/usr/include/aarch64-linux-gnu" \
    -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY}=ONLY \
    -DFUMEHOOD_PYTHON_INCLUDE="$sysroot/usr/include/$python" "$@"
cmake --build "$build" --target fumehood -- --quiet
aarch64-linux-gnu-readelf --file-header "$build/fumehood" | grep 'Machine: *AArch64'

FUMEHOOD_FILTER_BUILD=$build FUMEHOOD_FILTER_CC=aarch64-linux-gnu-gcc \
    "$venv/bin/pytest" -q tests/filters/test_filters.py
