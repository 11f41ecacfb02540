"""The shipped manifests on the cluster of cluster.py, and the ways to reach their pods."""

import hashlib
import json
import re
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager

from cluster import NODE

import fumehood
from support.images import ROOT

TOKEN = "a-token-for-this-test-alone"
IMAGE = "localhost/fumehood:test"
REPLICAS = "--selector=app.kubernetes.io/name=fumehood"
# All that differs from what is shipped, but for the image's name and the token.
PATCHES = {
    "Deployment": {
        # Three pods at a time must fit on a node with one processor.
        "/spec/template/spec/containers/0/resources/requests": {"cpu": "100m", "memory": "256Mi"},
        # The one time that is measured outside the node, by a clock that does not wait for it.
        "/spec/progressDeadlineSeconds": 7200,
    },
    # The tests are outside the cluster, and come in to the Service at the node's address.
    "Service": {"/spec/externalIPs": [NODE]},
}
# What a storage class would provide. Unlike a hostPath, it is subject to fsGroup.
ON_THE_NODE = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["localhost"]}
VOLUME = {
    "apiVersion": "v1",
    "kind": "PersistentVolume",
    "metadata": {"name": "shared"},
    "spec": {
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "20Gi"},
        "local": {"path": "/node/shared"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [ON_THE_NODE]}]}},
    },
}


def kubectl(*args, text=""):
    command = ["kubectl", "--namespace=fumehood", *map(str, args)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    return done.stdout


def get(*what):
    return json.loads(kubectl("get", *what, "--output=json"))


def wait_until(condition, seconds=3600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, kubectl("get", "pods,events")
        time.sleep(2)
    return found


def patch(kind):
    steps = [{"op": "add", "path": path, "value": value} for path, value in PATCHES[kind].items()]
    return {"target": {"kind": kind, "name": "fumehood"}, "patch": json.dumps(steps)}


def deploy(folder, overlay):
    """Follows docs/deployment.md in a copy of the manifests. Returns the replicas' names."""
    manifests = shutil.copytree(ROOT / "deploy/kubernetes", folder / "manifests")
    digest = hashlib.sha256(TOKEN.encode()).hexdigest()
    for config in manifests.rglob("config.yaml"):
        config.write_text(config.read_text().replace("token_sha256: []", f"token_sha256: {digest}"))
    kustomization = {
        "resources": [f"manifests/{overlay}"],
        "images": [dict(zip(["name", "newTag"], IMAGE.split(":"), strict=True))],
        "patches": [patch(kind) for kind in PATCHES],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    kubectl("apply", "--filename=-", text=json.dumps(VOLUME))
    kubectl("apply", "--kustomize", folder)
    if not get("secrets")["items"]:
        secret = ["secret", "generic", "fumehood-replicas", "--from-file=key=/dev/stdin"]
        kubectl("create", *secret, text=secrets.token_hex() + "\n")
    return wait_until(settled)


def settled():
    """The replicas' names, once there are two, both ready and up to date, and no others."""
    deployment, pods = get("deployment/fumehood"), get("pods", REPLICAS)["items"]
    for pod in pods:
        for container in pod["status"].get("containerStatuses", []):
            name = pod["metadata"]["name"]
            assert not container["restartCount"], kubectl("logs", "--previous", name)
    status = deployment["status"]
    counts = {len(pods), status.get("updatedReplicas"), status.get("readyReplicas")}
    is_seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return is_seen and counts == {2} and [pod["metadata"]["name"] for pod in pods]


def start_restart():
    """Starts the CronJob's job now, as its schedule would, and returns its name."""
    name = f"restart-{secrets.token_hex(3)}"
    kubectl("create", "job", name, "--from=cronjob/fumehood-restart")
    return name


def finish_restart(name):
    status = wait_until(lambda: get(f"job/{name}")["status"].get("conditions"))
    log = kubectl("logs", f"job/{name}", "--all-containers")
    assert status[0]["type"] in ("SuccessCriteriaMet", "Complete"), log
    assert "successfully rolled out" in log
    return wait_until(settled)


def through_service(port=8080):
    """It never tries again, so a 503 is a failure."""
    return fumehood.Executor(url=f"http://127.0.0.1:{port}", token=TOKEN, max_retry_wait=0)


@contextmanager
def through_replica(name):
    command = ["kubectl", "--namespace=fumehood", "port-forward", name, ":8080"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forwarder:
        try:
            (port,) = re.findall(r"127\.0\.0\.1:(\d+)", forwarder.stdout.readline())
            with through_service(port) as executor:
                yield executor
        finally:
            forwarder.kill()


def run_client(*args):
    """Runs the image with these arguments in a pod of its own. Returns its status and output."""
    name = f"client-{secrets.token_hex(3)}"
    replica = get("deployment/fumehood")["spec"]["template"]["spec"]
    container = {
        "name": "client",
        "image": IMAGE,
        "args": args,
        "env": [{"name": "FUMEHOOD_TOKEN", "value": TOKEN}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"fumehood-client": "true"}},
        "spec": {
            "restartPolicy": "Never",
            "securityContext": replica["securityContext"],
            "containers": [container],
        },
    }
    kubectl("create", "--filename=-", text=json.dumps(pod))
    wait_until(lambda: get(f"pod/{name}")["status"]["phase"] in ("Succeeded", "Failed"))
    (status,) = get(f"pod/{name}")["status"]["containerStatuses"]
    return status["state"]["terminated"]["exitCode"], kubectl("logs", name)
