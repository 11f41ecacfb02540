#!/bin/bash
# Builds the image on a base from debootstrap, then under QEMU runs it with podman, and the systemd
# unit with systemd. Needs root, and leaves the host as it was: see tests/slow/container.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt buildah crun debootstrap podman skopeo systemd
venv=$(need_venv container)

# Unpacked, not installed, since the package would start a registry on the host.
fetch_registry() {
    [[ -x $CACHE/registry/usr/bin/docker-registry ]] && return
    mkdir -p "$CACHE/registry" && cd "$CACHE/registry" &&
        apt-get download -qq docker-registry 2>&1 | sed /unsandboxed/d &&
        dpkg-deb --extract ./*.deb .
}
locked registry fetch_registry

as_root env PATH="$PATH:/usr/sbin:$CACHE/registry/usr/bin" FUMEHOOD_BINARY="$FUMEHOOD_BINARY" \
    "$venv/bin/pytest" -p no:cacheprovider --timeout 1700 tests/slow/container "$@"
