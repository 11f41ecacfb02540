"""The manifests, against a real kube-apiserver and etcd on loopback. tests/slow/pods runs them."""

import hashlib
import http.client
import json
import os
import secrets
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import fumehood
from support.service import reserve_port

MANIFESTS = Path(__file__).resolve().parents[3] / "deploy" / "kubernetes"
NOT_RESTARTED = '{"spec": {"template": {"metadata": {"annotations": null}}}}'


@pytest.fixture(scope="module")
def free_port():
    """Each port stays reserved, or the next call could give the same one."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(reserve_port()).getsockname()[1]


@contextmanager
def running(command, log):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.1)


class Kubectl:
    def __init__(self, folder, port, token):
        self.folder, self.port = folder, port
        self.command = ["kubectl", f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        self.command += [f"--certificate-authority={folder}/apiserver.crt", "--namespace=fumehood"]
        self.command += [f"--cache-dir={folder}/cache", f"--kubeconfig={os.devnull}"]

    def attempt(self, *args, document=None):
        text = json.dumps(document) if document else ""
        return subprocess.run([*self.command, *args], input=text, capture_output=True, text=True)

    def __call__(self, *args, document=None):
        done = self.attempt(*args, document=document)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, name):
        return json.loads(self("get", name, "--output=json"))

    def apply(self, folder):
        self(
            "apply", "--kustomize", MANIFESTS / folder, "--validate=strict", "--warnings-as-errors"
        )

    def create_pod(self, template):
        metadata = {**template["metadata"], "name": "trial"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        return self.attempt("create", "--dry-run=server", "--filename=-", document=pod)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, free_port):
    folder = tmp_path_factory.mktemp("cluster")
    token, port = secrets.token_hex(), free_port()
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    etcd = f"""etcd --data-dir={folder}/etcd --unsafe-no-fsync --listen-peer-urls={peers}
        --listen-client-urls={store} --advertise-client-urls={store}"""
    server = f"""kube-apiserver --etcd-servers={store} --cert-dir={folder} --secure-port={port}
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --authorization-mode=RBAC --token-auth-file={folder}/tokens
        --service-account-key-file={folder}/key --service-account-signing-key-file={folder}/key
        --service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24"""
    with ExitStack() as stack:
        stack.enter_context(running(etcd.split(), folder / "etcd.log"))
        stack.enter_context(running(server.split(), folder / "server.log"))
        admin = Kubectl(folder, port, token)
        wait_until(lambda: admin.attempt("get", "--raw=/readyz").stdout == "ok", f"see {folder}")
        admin.apply("base")
        admin("create", "serviceaccount", "default")  # a controller's job
        yield admin


@pytest.fixture(scope="module")
def restarter(kubectl):
    token = kubectl("create", "token", "fumehood-restart").strip()
    return Kubectl(kubectl.folder, kubectl.port, token)


@pytest.fixture(scope="module")
def job(kubectl):
    return kubectl.get("cronjob/fumehood-restart")["spec"]["jobTemplate"]["spec"]["template"]


@pytest.mark.parametrize(
    ("folder", "host_users"),
    [("overlays/paused-sessions", None), ("overlays/user-namespaces", False), ("base", None)],
)
def test_pods_pass_the_restricted_level(kubectl, folder, host_users):
    kubectl.apply(folder)
    template = kubectl.get("deployment/fumehood")["spec"]["template"]
    spec = template["spec"]
    assert spec.get("hostUsers") == host_users
    assert kubectl.create_pod(template).returncode == 0

    del spec["containers"][0]["securityContext"]["capabilities"]
    assert 'violates PodSecurity "restricted' in kubectl.create_pod(template).stderr


def test_the_overlays_config_only_adds_pausing():
    base, overlay = (
        (MANIFESTS / folder / "config.yaml").read_text().splitlines()
        for folder in ("base", "overlays/paused-sessions")
    )
    assert [line for line in overlay if line in base] == base
    added = [line.split(":")[0].strip() for line in overlay if line not in base]
    assert added == ["on_shutdown", "snapshots", "dir"]


def test_the_parts_refer_to_each_other(kubectl, job):
    template = kubectl.get("deployment/fumehood")["spec"]["template"]
    labels, (container,) = template["metadata"]["labels"], template["spec"]["containers"]
    (port,) = container["ports"]
    service = kubectl.get("service/fumehood")["spec"]
    network = kubectl.get("networkpolicy/fumehood")["spec"]
    assert service["selector"] == network["podSelector"]["matchLabels"] == labels
    assert kubectl.get("pdb/fumehood")["spec"]["selector"]["matchLabels"] == labels
    assert not labels.items() <= job["metadata"]["labels"].items()  # it must reach the API
    assert service["ports"][0]["targetPort"] == port["name"]
    assert network["ingress"][0]["ports"][0]["port"] == port["name"]
    assert "Egress" in network["policyTypes"]
    assert [rule["to"] for rule in network["egress"]] == [[{"podSelector": network["podSelector"]}]]
    assert container["args"][-1].endswith(f":{port['containerPort']}")
    target = kubectl.get("hpa/fumehood")["spec"]["scaleTargetRef"]
    assert kubectl.get(f"{target['kind']}/{target['name']}")
    assert "cpu" in container["resources"]["requests"]


def test_the_pods_command_serves_once_it_has_a_token(kubectl, binary, tmp_path, free_port):
    spec = kubectl.get("deployment/fumehood")["spec"]["template"]["spec"]
    container, port = spec["containers"][0], free_port()

    def on_this_host(text):
        for old, new in ("/etc", tmp_path), ("$(POD_IP)", "127.0.0.1"), ("0.0.0.0", "127.0.0.1"):
            text = text.replace(old, str(new))
        return text.replace("8080", str(port))

    files, secret = (
        Path(on_this_host(each["mountPath"])) for each in container["volumeMounts"][:2]
    )
    files.mkdir()
    secret.mkdir()
    (secret / "key").write_text(secrets.token_hex())
    (secret / "key").chmod(spec["volumes"][1]["secret"]["defaultMode"])
    config = kubectl.get("configmap/" + spec["volumes"][0]["configMap"]["name"])["data"]
    (files / "config.yaml").write_text(text := on_this_host(config["config.yaml"]))
    command = [binary, *map(on_this_host, container["args"])]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 125 and "token" in refused.stderr

    token = secrets.token_hex()
    (files / "config.yaml").write_text(
        text.replace("[]", hashlib.sha256(token.encode()).hexdigest())
    )
    with running(command, tmp_path / "log"):
        wait_until(lambda: "listening" in (tmp_path / "log").read_text(), tmp_path / "log")
        with fumehood.Executor(url=f"http://127.0.0.1:{port}", token=token) as executor:
            assert executor.run("print(6 * 7)").stdout == "42\n"
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("GET", container[probe]["httpGet"]["path"])
            assert connection.getresponse().status == 200


def test_the_restart_is_daily_at_three(kubectl, job):
    spec = kubectl.get("cronjob/fumehood-restart")["spec"]
    assert (spec["schedule"], spec["timeZone"]) == ("0 3 * * *", "Etc/UTC")
    assert kubectl.create_pod(job).returncode == 0


def run_job(kubectl, restarter, job):
    """Runs the job's commands, and plays the controller. Returns the first complaint, if any."""
    restart, status = (job["spec"][kind][0]["args"] for kind in ("initContainers", "containers"))
    kubectl("patch", "deployment/fumehood", "--type=merge", "--patch", NOT_RESTARTED)
    done = restarter.attempt(*restart)
    if done.returncode:
        return done.stderr
    deployment = kubectl.get("deployment/fumehood")
    assert "restartedAt" in str(deployment["spec"]["template"]["metadata"])

    log = kubectl.folder / "status.log"
    with running([*restarter.command, *status], log) as waiting:
        wait_until(lambda: log.read_text(), "rollout status says nothing")
        ready = dict.fromkeys(
            ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1
        )
        patch = {"status": {"observedGeneration": deployment["metadata"]["generation"], **ready}}
        kubectl("patch", "deployment/fumehood", "--subresource=status", "-p", json.dumps(patch))
        wait_until(lambda: waiting.poll() is not None or "forbidden" in log.read_text(), log)
    return "" if waiting.returncode == 0 and "forbidden" not in log.read_text() else log.read_text()


def test_the_job_needs_each_right_that_it_has(kubectl, restarter, job):
    (rule,) = kubectl.get("role/fumehood-restart")["rules"]

    def grant(verbs):
        rules = json.dumps({"rules": [{**rule, "verbs": verbs}]})
        kubectl("patch", "role/fumehood-restart", "--type=merge", "--patch", rules)
        for verb in rule["verbs"]:
            question = ["auth", "can-i", verb, "deployment/fumehood"]
            answer = "yes\n" if verb in verbs else "no\n"
            wait_until(lambda q=question, a=answer: restarter.attempt(*q).stdout == a, verb)

    for missing in rule["verbs"]:
        grant([verb for verb in rule["verbs"] if verb != missing])
        assert f"cannot {missing} resource" in run_job(kubectl, restarter, job).replace("\\", "")
    grant(rule["verbs"])
    assert run_job(kubectl, restarter, job) == ""


def test_the_job_can_touch_nothing_else(kubectl, restarter):
    kubectl("create", "deployment", "other", "--image=localhost/none")
    for command in (
        "rollout restart deployment/other",
        "get deployments",
        "delete deployment/fumehood",
        "get configmaps",
        "get secrets",
        "get pods",
    ):
        assert "Forbidden" in restarter.attempt(*command.split()).stderr, command
    assert restarter.get("deployment/fumehood")
