#!/bin/bash
# Runs the shipped manifests as real pods, on a Kubernetes node under QEMU. It needs root, leaves the
# host as it was, and is too slow for CI: see tests/slow/pods. Arguments go to pytest.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/../suites/lib.sh"

# A pod's user namespace takes containerd 2, which neither Debian 12 nor conda-forge has.
version=v2.1.9
containerd=$CACHE/containerd-$version

build_containerd() {
    [[ -f $containerd/complete ]] && return
    local go module=github.com/containerd/containerd/v2@$version
    go=$(need_conda go go-nocgo=1.25)/bin/go || return
    export CGO_ENABLED=0 GOFLAGS=-modcacherw GOBIN=$containerd
    export GOMODCACHE=$containerd/work/modules GOCACHE=$containerd/work/objects
    "$go" mod download "$module" &&
        "$go" install -C "$GOMODCACHE/$module" -mod=readonly -gcflags=all=-dwarf=false -ldflags=-s \
            -tags no_devmapper,no_zfs,no_tracing ./cmd/{containerd,containerd-shim-runc-v2,ctr} &&
        rm -rf "$containerd/work" && touch "$containerd/complete"
}

# Unpacked, not installed: they are for the guest, and nftables would bring a service.
fetch_network_tools() {
    [[ -f $CACHE/node-network/complete ]] && return
    local package
    rm -rf "$CACHE/node-network" && mkdir "$CACHE/node-network" && cd "$CACHE/node-network" &&
        foreign_apt amd64 download containernetworking-plugins nftables libnftables1 libnftnl11 \
            libmnl0 libxtables12 libedit2 libbsd0 libmd0 libjansson4 || return
    for package in *.deb; do
        dpkg-deb --extract "$package" . || return
    done
    rm ./*.deb && touch complete
}

need_apt buildah busybox-static crun debootstrap e2fsprogs openssl
locked containerd build_containerd
locked node-network fetch_network_tools
tools=$(need_conda pods kubernetes-{server,node,client}=1.34.3 etcd runc=1.4)
venv=$(need_venv pods)

tests/vm/run --kernel 6.12 --fetch

root=(as_root env PATH="$containerd:$tools/bin:$PATH:/usr/sbin" FUMEHOOD_TEST_CACHE="$CACHE"
    PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1)
"${root[@]}" "$venv/bin/python" tests/slow/pods/make_images.py "$CACHE/pods-images"
# From here on there is no network but a loopback of the suite's own.
"${root[@]}" unshare --net "$venv/bin/python" tests/slow/pods/cluster.py \
    "$CACHE/pods-images/archives" "$CACHE/node-network" \
    "$venv/bin/pytest" -v --tb=short -p no:cacheprovider --timeout 7200 tests/slow/pods "$@"
