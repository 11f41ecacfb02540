"""Starting, reloading, rotating and draining."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fumehood
from support.service import Service, descendants, read_reply, sha256, wait_for

HASH = sha256("token")
TENANT = f"tenants:\n  acme:\n    token_sha256: {HASH}\n"
HEALTH = b"GET /healthz HTTP/1.0\r\n\r\n"
ASK = f"""
import socket, sys
sock = socket.socket(socket.AF_UNIX)
sock.connect(sys.argv[1])
try:
    sock.sendall({HEALTH})
    print(sock.recv(12).decode())
except ConnectionError:
    print()
"""


def ask_health(path, python=sys.executable, **options):
    command = [python, "-c", ASK, path]
    return subprocess.check_output(command, text=True, cwd="/", **options).strip()


def hash_seed(service):
    """Runs of one template share it."""
    results = iter(lambda: service.run("print(hash('a'))").json, None)
    return wait_for(lambda: (result := next(results))["isolation"]["warm"] and result["stdout"])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (None, "without a token"),
        ("limits: {memory: 1GiB}", "without a token"),
        ("tenants: {}", "at least one tenant"),
        ("tenants:\n  acme: {token_sha256: []}", ":2: tenant acme has no token_sha256"),
        ("tenants:\n  acme: {token_sha256: fh_secret}", "not the token"),
        (TENANT + f"  beta: {{token_sha256: {HASH.upper()}}}", ":4: tenants acme and beta share"),
        (TENANT + f"  'a\"b': {{token_sha256: {sha256('b')}}}", "a tenant's name"),
        (
            TENANT + "    max_qeued: 1",
            ":4: tenants.acme.max_qeued: unknown key; the nearest is 'max_queued'",
        ),
        (TENANT + "    max_concurrent: 0", "more than 0"),
        (TENANT + "    policy: {limits: {memory: lots}}", ":4: "),
        (TENANT + "    policy: {python: /nowhere/python}", "tenant acme"),
        (TENANT + "rotate: {after: soon}", ":4: rotate.after"),
        (TENANT + "rotate: 24h", "must be a map"),
        (TENANT + "server.allowed_origins: ['*']", "not an origin"),
        (TENANT + "replicas: {key_file: missing}", "can't read"),
        ("server: {socket_mode: 0666}", "needs tenants"),
    ],
    ids=lambda value: "" if value and "\n" in value else value,
)
def test_a_bad_config_names_its_cause(cli, tmp_path, config, cause):
    path = tmp_path / "service.yaml"
    path.write_text(config or "")
    result = cli("serve", "--listen", "127.0.0.1:0", *(["--config", path] if config else []))
    assert result.returncode == 125
    assert cause in result.stderr
    assert "fh_secret" not in result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "--listen"),
        (["--listen", "8080"], "HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "HOST:PORT"),
        (["--listen", "two words:80"], "HOST:PORT"),
        (["--listen", "unix:" + "a" * 200], "107 bytes"),
        (["--listen", "unix:/nowhere/s"], "No such file"),
        (["--private", "--listen", "127.0.0.1:0"], "Unix socket"),
        (["--listen", "unix:/nowhere/s", "--replica-address", "127.0.0.1:1"], "go together"),
    ],
)
def test_a_wrong_call_names_its_cause(cli, args, cause):
    result = cli("serve", *args)
    assert result.returncode == 125
    assert cause in result.stderr


def test_a_config_as_people_save_it_and_who_wins(binary, tmp_path):
    service = Service(binary, tmp_path, args=["--env", "B=flag", "--env", "C=flag"])
    text = f"""\ufeffEnv: {{A: file, B: file, C: file}}
Rotate.After: 1H
Tenants:
  acme:
    Token-SHA256: {sha256(service.tokens["acme"]).upper()}
    Policy: {{env: {{C: tenant}}}}
"""
    service.config_path.write_bytes(text.replace("\n", "\r\n").encode())
    with service:
        assert service.run("echo $A $B $C", language="sh").json["stdout"] == "file flag tenant\n"


def test_a_socket_is_private_replaced_when_stale_and_removed(serve, cli):
    service = serve({})
    assert stat.S_IMODE(service.socket_path.stat().st_mode) == 0o600
    assert "another server" in cli("serve", "--listen", service.address).stderr
    assert service.run("print(1)").json["stdout"] == "1\n"
    service.process.kill()
    service.process.wait()
    assert service.socket_path.exists()
    assert service.start().run("print(2)").json["stdout"] == "2\n"
    service.stop()
    assert not service.socket_path.exists()

    service.socket_path.write_text("precious")
    assert "not a socket" in cli("serve", "--listen", service.address).stderr
    assert service.socket_path.read_text() == "precious"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_another_user_is_turned_away_whatever_the_mode_unless_there_are_tokens(serve):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        serve({}, args=["--listen", f"unix:{folder}/own"])
        os.chmod(f"{folder}/own", 0o666)
        shared = {"server": {"socket_mode": "0666"}, "tenants": {"acme": {}}}
        serve(shared, args=["--listen", f"unix:{folder}/shared"])
        assert ask_health(f"{folder}/own") == "HTTP/1.1 200"
        assert ask_health(f"{folder}/own", "/usr/bin/python3", user=65534) == ""
        assert ask_health(f"{folder}/shared", "/usr/bin/python3", user=65534) == "HTTP/1.1 200"


def test_a_private_server_serves_its_parent_alone_and_ends_with_its_input(binary, tmp_path):
    service = Service(binary, tmp_path, {})
    service.socket_path = Path(tempfile.mkdtemp(dir=tmp_path), "s")
    command = [binary, "serve", "--private", "--listen", f"unix:{service.socket_path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        assert ask_health(service.socket_path) == ""
        with service.occupy(timeout=3600) as sock:
            process.stdin.close()
            assert b'"status":"cancelled"' in read_reply(sock).body
    assert process.returncode == 0
    assert not service.socket_path.parent.exists()


def test_a_private_server_reads_a_policy_file_again_when_it_changes(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("env: {A: '0'}")
    executor = fumehood.Executor(policy=path)
    for value in "123":
        path.write_text(f"env: {{A: '{value}'}}")
        assert executor.run("echo $A", language="sh").stdout == f"{value}\n"


def test_sighup_reloads_and_replaces_the_template(serve):
    service = serve({"tenants": {"acme": {}, "beta": {}}})
    seed, old = hash_seed(service), service.tokens["acme"]
    both = [sha256(old), sha256("new")]
    service.configure({"tenants": {"acme": {"token_sha256": both, "policy": {"env": {"A": "1"}}}}})
    with service.occupy("beta", timeout=1) as sock:
        service.reload()
        assert service.run("pass", "beta").problem(401)
        for service.tokens["acme"] in old, "new":
            assert service.run("echo $A", language="sh").json["stdout"] == "1\n"
        assert b'"status":"timeout"' in read_reply(sock).body
    assert hash_seed(service) != seed


@pytest.mark.parametrize("text", ["", "tenants: [", "{}", TENANT + "python: /nowhere/python"])
def test_a_bad_reload_keeps_the_old_config_and_still_rotates(serve, text):
    service = serve()
    seed = hash_seed(service)
    service.config_path.write_text(text)
    service.reload()
    service.wait_for_log("keeping the old configuration")
    assert service.metric("fumehood_config_reload_failed") == 1
    assert service.run("pass", None).problem(401)
    assert hash_seed(service) != seed
    service.configure(service.config)
    service.reload()
    assert service.metric("fumehood_config_reload_failed") == 0


def test_rotation_by_age(serve):
    service = serve({"rotate": {"after": "1h"}})
    seed = hash_seed(service)
    service.configure({"rotate": {"after": "100ms"}})
    service.reload()
    wait_for(lambda: service.metric("fumehood_rotations_total") >= 3)
    service.configure({"rotate": {"after": "1h"}, "env": {"A": "1"}})
    wait_for(lambda: service.run("echo $A", language="sh").json["stdout"] == "1\n")
    assert hash_seed(service) != seed


def test_no_rotation_falls_into_the_start(serve):
    service = serve({"rotate": {"after": "1ms"}, "tenants": {"acme": {}}})
    assert service.request("GET /healthz").status == 200


def test_rotation_by_run_count_fails_no_request(serve):
    service = serve({"rotate": {"runs": 10}})
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda n: service.run(f"print({n})").json, range(35)))
    assert [result["stdout"] for result in results] == [f"{n}\n" for n in range(35)]
    assert service.metric("fumehood_rotations_total") == 3


def test_sigterm_fails_readyz_finishes_what_was_admitted_and_exits(serve):
    service = serve({"tenants": {"acme": {"max_concurrent": 1}}})
    with service.occupy() as running, service.send("POST /v1/run", {"code": "print(1)"}) as queued:
        service.await_metric("fumehood_queued", 1, tenant="acme")
        service.process.terminate()
        wait_for(lambda: service.request("GET /readyz").status == 503)
        service.process.terminate()
        assert service.request("GET /healthz").status == 200
        refused = service.run("pass")
        assert "shutting down" in refused.problem(503)
        assert refused.headers["Retry-After"]
        running.shutdown(socket.SHUT_RDWR)
        assert read_reply(queued).json["stdout"] == "1\n"
    assert service.process.wait(60) == 0


def test_work_is_taken_during_the_drain_delay_and_a_second_ctrl_c_ends_it(serve):
    service = serve({"drain": {"delay": "1h"}})
    service.process.send_signal(signal.SIGINT)
    wait_for(lambda: service.request("GET /readyz").status == 503)
    reply = service.run("print(1)")
    assert (reply.json["stdout"], reply.headers["Connection"]) == ("1\n", "close")
    service.process.send_signal(signal.SIGINT)
    assert service.process.wait(60) == 0


def test_the_drain_timeout_cancels_what_is_left(serve):
    service = serve({"drain": {"timeout": "100ms"}, "server": {"max_concurrent": 1}})
    with service.occupy() as running, service.send("POST /v1/run", {"code": "print(1)"}) as queued:
        service.await_metric("fumehood_queued", 1, tenant="local")
        service.stop()
        last = json.loads(read_reply(running).body.splitlines()[-1])
        assert last["result"]["status"] == read_reply(queued).json["status"] == "cancelled"
    assert [record["status"] for record in service.records()] == ["cancelled"] * 2


def test_pools_are_bounded_in_a_burst_and_vanish_when_idle(serve):
    service = serve({"server": {"max_spares": 2, "spare_idle": "1s"}})
    service.warm_up()

    def run_and_look(_):
        assert service.run("pass").json["status"] == "ok"
        return service.metric("fumehood_spares")

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(run_and_look, range(24))) <= 2
    wait_for(lambda: run_and_look(0) and service.metric("fumehood_templates") == 1, "a spare")
    service.await_metric("fumehood_spares", 0)
    service.await_metric("fumehood_templates", 0)
    wait_for(lambda: not descendants(service.process.pid), "the helpers to end")
    assert service.run("print(1)").json["stdout"] == "1\n"
