"""The image and the systemd unit, really run.

Building happens here, in a scratch folder and a private mount namespace. Whatever needs a container
engine or an init system happens in one boot of a virtual machine, by in_guest.py.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from in_guest import GROUPS

from support.images import QUICKER, ROOT, Store

HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="module")
def store():
    with tempfile.TemporaryDirectory(prefix="fumehood-image-", dir="/var/tmp") as folder:
        yield Store(Path(folder))


@pytest.fixture(scope="module")
def image(store):
    store.make_base()
    store.build()
    return store.folder / "images"


@pytest.fixture(scope="module")
def seen(image, binary):
    machine = [ROOT / "tests/vm/run", "--timeout", "1400", "--kernel-argument", QUICKER]
    command = [*machine, "--", "/usr/bin/python3", HERE / "in_guest.py", image, binary]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as guest:
        for line in guest.stdout:
            print(line[:1000].rstrip(), flush=True)
    assert guest.returncode == 0
    return json.loads(line)


def test_the_container_is_as_restricted_as_asked(seen):
    inside = seen["container"]["inside"].split("\n")
    assert inside[:4] == ["10001", "50000 100000", str(256 << 20), "50"]
    assert "CapBnd:\t0000000000000000" in inside and "NoNewPrivs:\t1" in inside
    assert "noexec" in inside[6] and "size=102400k" in inside[6]


def test_the_service_runs_code_in_it(seen):
    first = seen["container"]["first"]
    assert (first["stdout"], first["isolation"]["level"]) == ("42\n", "landlock"), first
    assert seen["container"]["warm"]["isolation"]["warm"]
    assert seen["container"]["shell"]["stdout"] == "written\n"
    assert first["request_id"] in seen["container"]["log"]


@pytest.mark.parametrize("limit", ["memory", "disk", "processes"])
def test_a_run_that_takes_everything_dies_before_the_service(seen, limit):
    result = seen["container"][limit]
    assert (result["status"], result["limit"]) == ("limit", limit), result
    assert seen["container"][f"after {limit}"]["stdout"] == "42\n"


def test_hogs_at_once_leave_the_service_standing(seen):
    assert [result["limit"] for result in seen["container"]["hogs"]] == ["memory"] * 3
    assert seen["container"]["after hogs"]["stdout"] == "42\n"


def test_selftest_finds_no_breach(seen):
    status, report = seen["container"]["selftest"]
    assert status == 0, report
    passed = {each["group"] for each in json.loads(report)["probes"] if each["status"] == "passed"}
    assert passed == set(GROUPS), report


def test_the_container_stops_cleanly_and_carries_its_sbom(seen):
    assert seen["container"]["exit"] == "0"
    components = json.loads(seen["container"]["sbom"])["components"]
    assert {"libevent", "glibc"} <= {each["name"] for each in components}
    assert {each["properties"][0]["value"] for each in components} == {"static"}


def test_under_the_unit_every_wall_and_limit_is_the_kernels(seen):
    first = seen["unit"]["first"]
    assert (first["stdout"], first["isolation"]["level"]) == ("42\n", "namespaces"), first
    for layer in "filesystem", "network", "syscalls", "memory", "cpu", "processes":
        assert first["isolation"]["layers"][layer]["state"] == "enforced", layer
    assert seen["unit"]["proc"]["stdout"] == "True\n"
    assert seen["unit"]["fetch"]["stdout"] == "200\n", seen["unit"]["fetch"]


def test_the_unit_outlives_a_kill_for_memory_and_a_reload(seen):
    assert seen["unit"]["memory"]["limit"] == "memory"
    assert seen["unit"]["after"]["stdout"] == "42\n"
    assert seen["unit"]["pids"][0] == seen["unit"]["pids"][1]
    assert seen["unit"]["stopped"] == "success"
    assert seen["unit"]["first"]["request_id"] in seen["unit"]["log"]


@pytest.fixture
def registry(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    host = f"127.0.0.1:{address[1]}"
    config = {"version": "0.1", "http": {"addr": host}, "storage": {"inmemory": {}}}
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(address) == 0:
                    break
            time.sleep(0.05)
        yield host
        server.kill()


def test_pin_writes_the_digest_that_the_registry_has(store, registry, tmp_path):
    deploy = shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    settings = tmp_path / ".config/containers/registries.conf"
    settings.parent.mkdir(parents=True)
    settings.write_text(f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n')
    name = f"{registry}/tiny:1"

    def push(content):
        (tmp_path / "file").write_text(content)
        store.make_image("localhost/tiny", tmp_path / "file")
        digest = tmp_path / "digest"
        store("push", "--tls-verify=false", f"--digestfile={digest}", "localhost/tiny", name)
        return digest.read_text()

    def pin(*args):
        env = {**os.environ, "HOME": str(tmp_path)}
        return subprocess.run([deploy / "pin", *args], env=env, capture_output=True).returncode

    containerfile = deploy / "container/Containerfile"
    for content, args in ("old", [name]), ("new", []):
        digest = push(content)
        assert pin("base", *args) == pin("image", name) == 0
        assert f"\nARG BASE={name}@{digest}\n" in containerfile.read_text()
        images = (deploy / "kubernetes/base/kustomization.yaml").read_text()
        assert images.endswith(f"    newName: {registry}/tiny\n    digest: {digest}\n")

    before = containerfile.read_text()
    assert pin("base", f"{registry}/tiny:absent") == pin("base", "a|b") == 1
    assert containerfile.read_text() == before
