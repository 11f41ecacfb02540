"""cluster.py ARCHIVES NETWORK_TOOLS COMMAND...: runs COMMAND with a cluster in $KUBECONFIG.

Its one node, with the kubelet, containerd and kube-proxy, is a virtual machine: see node.sh. The
control plane runs out here, where it is many times faster. Its ports are fixed and etcd asks for no
password, so this must have a network namespace to itself. Port 8080 leads to that port of the node.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from support.images import QUICKER, ROOT

HERE = Path(__file__).resolve().parent
NODE = "10.0.2.15"
# QEMU's own network, in which this address leads to the API server, and nothing leads further.
API_IN_GUEST = "10.0.2.100"
NETWORK = (
    f"user,id=net,restrict=on,guestfwd=tcp:{API_IN_GUEST}:6443-cmd:busybox nc 127.0.0.1 6443"
    + "".join(f",hostfwd=tcp:127.0.0.1:{port}-{NODE}:{port}" for port in (8080, 10250))
)
# By this machine's clock an emulated node's heartbeats come late, so nothing here judges them.
CONTROL_PLANE = {
    "etcd": "--data-dir=etcd --unsafe-no-fsync",
    "kube-apiserver": f"""--etcd-servers=http://127.0.0.1:2379 --cert-dir=.
        --bind-address=127.0.0.1 --advertise-address={API_IN_GUEST}
        --authorization-mode=RBAC --token-auth-file=tokens
        --service-account-key-file=key --service-account-signing-key-file=key
        --service-account-issuer=test --service-cluster-ip-range=10.96.0.0/24
        --kubelet-preferred-address-types=Hostname --kubelet-timeout=10m
        --disable-admission-plugins=TaintNodesByCondition""",
    "kube-controller-manager": """--kubeconfig=kubeconfig --leader-elect=false --secure-port=0
        --root-ca-file=apiserver.crt --controllers=*,-node-lifecycle-controller""",
    "kube-scheduler": "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0",
}


def write_credentials(folder):
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    for name, address in ("kubeconfig", "127.0.0.1"), ("node-kubeconfig", API_IN_GUEST):
        cluster = {"server": f"https://{address}:6443", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        (folder / name).write_text(json.dumps(config))


def node_command(folder, archives, network_tools):
    disk = folder / "disk"
    subprocess.run(["mkfs.ext4", "-q", "-O", "^has_journal", disk, "20G"], check=True)
    devices = ["-netdev", NETWORK, "-device", "virtio-net-pci,netdev=net,romfile="]
    devices += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
    return [
        # A pod's user namespace takes Linux 6.3. The steady clock lets the probes keep their times.
        *(ROOT / "tests/vm/run", "--kernel", "6.12", "--steady-clock", "--memory", "4G"),
        *("--timeout", "28800", "--kernel-argument", QUICKER),
        *("--module", "virtio_net", "--module", "virtio_blk"),
        *(word for device in devices for word in ("--qemu", device)),
        *(HERE / "node.sh", folder, archives, network_tools),
    ]


class Daemons(ExitStack):
    """Programs that must keep running, each with a log in the folder."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.children = folder, {}

    def start(self, name, command):
        with open(self.folder / f"{name}.log", "w") as log:
            child = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
        self.children[name] = child
        self.callback(self.stop, child)

    @staticmethod
    def stop(child):
        """Gently at first, so that tests/vm/run removes its files."""
        for number in signal.SIGTERM, signal.SIGKILL:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(child.pid, number)
                child.wait(2)

    def check(self):
        for name, child in self.children.items():
            if child.poll() is not None:
                sys.exit(f"{name} has stopped")

    def wait_for(self, expected, *question):
        deadline = time.monotonic() + 3600
        while subprocess.run(["kubectl", *question], capture_output=True).stdout != expected:
            self.check()
            if time.monotonic() > deadline:
                sys.exit(f"kubectl {' '.join(question)} never said {expected}")
            time.sleep(3)

    def watch(self, command):
        """The command's status. It is not left to wait for a cluster that is gone."""
        with subprocess.Popen(command) as child:
            try:
                while child.poll() is None:
                    self.check()
                    time.sleep(1)
            finally:
                child.terminate()
        return child.returncode


def run(folder, archives, network_tools, command):
    write_credentials(folder)
    os.environ.update(KUBECONFIG=str(folder / "kubeconfig"), KUBECACHEDIR=str(folder / "cache"))
    with Daemons(folder) as daemons:
        for name, options in CONTROL_PLANE.items():
            daemons.start(name, [name, *options.split()])
            if name == "kube-apiserver":
                daemons.wait_for(b"ok", "get", "--raw=/readyz")
        print(f"Starting the node. The cluster's logs are in {folder}", flush=True)
        daemons.start("node", node_command(folder, archives, network_tools))
        ready = "--output=jsonpath={.status.conditions[?(@.type=='Ready')].status}"
        daemons.wait_for(b"True", "get", "node/localhost", ready)
        return daemons.watch(command)


def main(archives, network_tools, *command):
    if os.path.samefile("/proc/self/ns/net", f"/proc/{os.getppid()}/ns/net"):
        sys.exit("run this with tests/emulated/pods.sh")
    subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, status = Path(tempfile.mkdtemp(prefix="fumehood-pods-", dir="/var/tmp")), 1
    try:
        with suppress(KeyboardInterrupt):
            status = run(folder, archives, network_tools, command)
    finally:
        (folder / "disk").unlink(missing_ok=True)
        if status:
            print(f"The cluster's logs are kept in {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
