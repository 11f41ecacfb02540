#!/bin/bash
# usage: node.sh CREDENTIALS ARCHIVES NETWORK_TOOLS
# Makes the guest of tests/vm/run a Kubernetes node, and ends when one of its daemons does.
set -euo pipefail
[[ -f /run/supervise ]] || { echo "node.sh changes its machine: it is for tests/vm/run alone" && exit 2; }
credentials=$1 archives=$2 tools=$3
settings=$(dirname "$0")/node

busybox ip address add 10.0.2.15/24 dev eth0
busybox ip link set eth0 up
busybox ip route add default via 10.0.2.2
echo 1 >/proc/sys/net/ipv4/ip_forward
echo '127.0.0.1 localhost' >/etc/hosts

mount --make-rshared /
mkdir /node
mount -t ext4 /dev/vda /node
mkdir /node/{bin,shared}
ln -s "$tools/usr/lib/cni" /node/cni
ln -s "$settings" /node/settings
printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "$tools/usr/lib/x86_64-linux-gnu" "$tools/usr/sbin/nft" >/node/bin/nft
chmod +x /node/bin/nft
PATH=/node/bin:$PATH

containerd --config "$settings/containerd.toml" &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 1; done
for archive in "$archives"/*.tar; do
    ctr --namespace k8s.io images import --local "$archive"
done

kube-proxy --kubeconfig "$credentials/node-kubeconfig" --hostname-override localhost \
    --proxy-mode nftables --masquerade-all &
kubelet --kubeconfig "$credentials/node-kubeconfig" --hostname-override localhost \
    --node-ip 10.0.2.15 --root-dir /node/kubelet --config "$settings/kubelet.yaml" &
wait -n
