#!/bin/bash
# Runs the arm64 build on Debian's arm64 kernel and userland, under QEMU. It is too slow for CI.
# Arguments go to pytest, in place of the usual ones.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/../suites/lib.sh"

if [[ $(uname -m) == aarch64 ]]; then
    echo "This machine is arm64, so the ordinary build and tests cover it."
    exit 0
fi

root=$CACHE/arm64-root
packages=(base-files base-passwd bash busybox-static coreutils curl dash diffutils findutils gcc git
    grep kmod libc-bin libc6-dev libcmocka0 mount procps python3 sed tar util-linux)
requirements=(pytest pytest-timeout hypothesis numpy)

# The packages' own scripts can't run here, so this does the little of their work that matters.
fill_root() {
    local package wanted="${packages[*]} ${requirements[*]}"
    [[ -f $root/wanted && $(<"$root/wanted") == "$wanted" ]] && return
    rm -rf "$root" && mkdir -p "$root"/{debs,usr/{bin,sbin,lib}} && cd "$root/debs" &&
        ln -s usr/{bin,sbin,lib} "$root" &&
        foreign_apt arm64 install --yes --download-only --no-install-recommends "${packages[@]}" ||
        return
    for package in *.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -xp -C "$root" --keep-directory-symlink \
            --exclude='./usr/share/'{doc,locale,man} || return
    done
    cd "$root" && rm -r debs && ln -s gcc usr/bin/cc &&
        cp usr/share/base-passwd/passwd.master etc/passwd &&
        cp usr/share/base-passwd/group.master etc/group &&
        echo '127.0.0.1 localhost' >etc/hosts &&
        uv pip install -q --python /usr/bin/python3 --python-platform aarch64-manylinux_2_36 \
            --only-binary :all: --target usr/lib/python3/dist-packages "${requirements[@]}" &&
        /usr/bin/python3 -m compileall -qq -s "$root" -p / "$root"/usr/lib/python3* &&
        echo "$wanted" >wanted
}
locked arm64-root fill_root

# As it is released, and with signed return addresses, as newer distributions build everything.
BUILD=$BUILD/emulated CFLAGS=-mbranch-protection=standard tests/suites/arm64.sh \
    -DCMAKE_BUILD_TYPE=Release -DFUMEHOOD_TESTS=ON
build=$BUILD/emulated/arm64
cmake --build "$build" -- --quiet

# The guest's files are in a tmpfs, which has no user attributes before Linux 6.6.
needs_attributes='changes_have_their_effect or what_landlock_overlooks'
# The guest is slow, so of the other tests it gets those that turn on the processor: the numbers and
# arguments of system calls, and the machine code that stops threads and loads an interpreter's image.
(($#)) || set -- tests/slow/arm64 tests/containment/test_selftest.py \
    tests/sessions/test_{undo,undo_threads,undo_open_things,images}.py \
    tests/snapshots/test_{forks,snapshots}.py \
    tests/broker/test_broker_{files,loopback,processes,sockets}.py \
    -k "not (oldest or $needs_attributes)"
PATH=/usr/sbin:/usr/bin tests/vm/run --arm64 "$root" --share "$PWD" --share "$build" \
    --steady-clock --memory 4G --timeout 14400 \
    env FUMEHOOD_BINARY="$build/fumehood" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
    python3 -m pytest -v --tb=short -p timeout -p no:cacheprovider --durations 5 --timeout 1800 "$@"
