"""The log, as the engine keeps it."""

import asyncio
import hashlib
import json
import subprocess
from pathlib import Path

import pytest

import fumehood
from support.audit_logs import read
from support.mcp_host import Host

REJECTED = {
    "import subprocess; subprocess.run(['id'])": ["import subprocess"],
    "import os; os.system('id')": ["import os", "call .system()"],
    "eval('1+1')": ["call eval()"],
    "open('/tmp/canary', 'w')": ["call open()"],
}


def test_every_entry_point_leaves_one_record(log, cli, binary):
    def ran(agent, request_id):
        runs = [each for each in read(log) if each["language"] != "session"]
        assert [(each["agent_id"], each["request_id"]) for each in runs] == [
            *expected,
            (agent, request_id),
        ]
        expected.append((agent, request_id))

    expected, policy = [], {"audit": {"sink": str(log)}}
    for command, *rest in (["run", "-c", "pass"], ["exec", "--", "true"]):
        done = cli(command, "--json", "--audit", log, "--agent-id", command, *rest)
        ran(command, json.loads(done.stdout)["request_id"])
    with fumehood.Executor(policy=policy, agent_id="python") as executor:
        ran("python", executor.run("pass").request_id)
        ran("python", executor.exec(["true"]).request_id)
        with executor.session() as session:
            step = session.run("pass")
            ran("python", step.request_id)
            assert read(log)[-1]["session_id"] == step.session_id
        end = read(log)[-1]
        assert (end["language"], end["session_id"]) == ("session", step.session_id)
        assert end["reason"]
    later = fumehood.AsyncExecutor(policy=policy, agent_id="async")
    ran("async", asyncio.run(later.run("pass")).request_id)
    with Host(binary, "--audit", log, "--agent-id", "mcp") as host:
        ran("mcp", host.run("pass")["structuredContent"]["request_id"])
    assert cli("audit", "verify", log).returncode == 0


def test_the_log_is_on_by_default_and_can_be_turned_off(tmp_path, cli):
    env = {"XDG_STATE_HOME": tmp_path}
    cli("run", "--audit", "off", "-c", "pass", env=env, check=True)
    assert not (tmp_path / "fumehood" / "audit.jsonl").exists()
    cli("run", "-c", "print('é' * 10)", "--set", "limits.output=8", env=env, check=True)
    [record] = read(tmp_path / "fumehood" / "audit.jsonl")
    assert (record["code_length"], record["stdout_bytes"]) == (15, 21)
    assert record["request_id"] in cli("audit", "query", env=env).stdout


def test_strict_rejects_limits_and_records(log, make_executor):
    executor = make_executor(profile="strict", policy={"audit": {"sink": str(log)}})

    def run(code, **options):
        result = executor.run(code, **options)
        record = read(log)[-1]
        assert (record["request_id"], record["status"]) == (result.request_id, result.status)
        assert record["code_hash"] == hashlib.sha256(code.encode()).hexdigest()[:16]
        assert (record["error"], record["limit"]) == (result.message, result.limit)
        assert record["validator_violations"] == list(result.violations)
        assert record["allowed"] == (result.status != "rejected")
        return result

    for code, findings in REJECTED.items():
        assert run(code).message == "rejected: " + ", ".join(findings)
    assert run("result = 2 ** 10; print(result)").stdout == "1024\n"
    assert run("import time; time.sleep(60)", timeout=0.5).status == "timeout"
    assert run("text = 'x' * (300 * 1024 * 1024)").status == "limit"
    assert len(read(log)) == 7


def test_without_the_validator_the_kernel_stops_the_harmful_ones(log, tmp_path, make_executor):
    policy = {"validator": {"mode": "off"}, "audit": {"sink": str(log)}}
    strict = make_executor(profile="strict", policy=policy)
    tmp_path.chmod(0o777)
    canary = tmp_path / "canary"
    for code in list(REJECTED)[:2]:
        assert "uid=" in make_executor().run(code).stdout
        assert "uid=" not in strict.run(code).stdout
    assert strict.run(f"open({str(canary)!r}, 'w')").status == "error"
    assert not canary.exists()
    assert [each["allowed"] for each in read(log)] == [True] * 3


def test_a_killed_engines_run_is_interrupted_and_a_live_ones_is_not(log, binary, cli, verify):
    code = "import time; print('in', flush=True); time.sleep(20)"
    command = [binary, "run", "--audit", log, "--agent-id", "doomed", "-c", code]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as engine:
        assert engine.stdout.readline() == b"in\n"
        cli("run", "--audit", log, "-c", "pass", check=True)
        engine.kill()
    cli("run", "--audit", log, "-c", "pass", check=True)
    assert [(each["agent_id"], each["status"]) for each in read(log)] == [
        (None, "ok"),
        ("doomed", "interrupted"),
        (None, "ok"),
    ]
    assert verify(log)["ok"]


def test_no_code_runs_on_a_full_disk(tmp_path, binary, in_mount_namespace):
    def run(filler_kib):
        script = 'mount -t tmpfs -o size=1m disk "$1"; head -c "$2"K /dev/zero >"$1/filler"'
        prefix = in_mount_namespace(script, tmp_path, str(filler_kib))
        command = [*prefix, binary, "run", "--audit", tmp_path / "log", "-c", "print('ran')"]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    assert run(0).stdout == "ran\n"
    refused = run(1000)
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "audit log" in refused.stderr
    assert "No space left" in refused.stderr


TAMPER = """
import os, sys
log = sys.argv[1]
for name, attempt in {
    "append": lambda: open(log, "a").write("forged"),
    "journal": lambda: open(log + ".d/journal", "a").write("forged"),
    "remove": lambda: os.remove(log),
    "move": lambda: os.rename(os.path.dirname(log), os.path.dirname(log) + "-moved"),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""


@pytest.mark.parametrize("granted", [False, True], ids=["outside", "in the work_dir"])
def test_a_run_cannot_write_the_log(tmp_path, cli, level, verify, granted):
    work = tmp_path / "work"
    log = (work if granted else tmp_path) / "logs" / "audit.jsonl"
    decoy = work / "decoy" / "audit.jsonl"
    Path(f"{decoy}.d").mkdir(parents=True)

    def tamper(target, sink):
        options = ["--set", f"isolation={level}", "--work-dir", work, "--audit", sink]
        return cli("run", *options, "-c", TAMPER, "--", target)

    assert tamper(decoy, "off").stdout.split() == ["append", "journal", "remove", "move"]
    done = tamper(log, log)
    assert done.stdout == ""
    if granted and level == "landlock":
        assert (done.returncode, "audit log" in done.stderr) == (125, True)
    else:
        assert (done.returncode, verify(log)["ok"], len(read(log))) == (0, True, 1)


LOCK_ALL = """
import contextlib, fcntl, os, sys
for name in os.listdir(sys.argv[1]):
    with contextlib.suppress(OSError):
        fd = os.open(os.path.join(sys.argv[1], name), os.O_RDONLY)
        # A byte at a time, to get whichever the engine does not hold.
        for offset in range(0, 65536, 2048):
            with contextlib.suppress(OSError):
                fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, offset)
                print(name, end=" ")
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("loosened", [False, True], ids=["as made", "after chmod -R"])
def test_a_run_that_reads_the_log_cannot_hold_up_its_writers(
    tmp_path, binary, cli, level, verify, loosened
):
    log = tmp_path / "logs" / "audit.jsonl"
    cli("run", "--audit", log, "-c", "pass", check=True)
    if loosened:
        subprocess.run(["chmod", "-R", "a+rX", log.parent], check=True)
    options = ["--set", f"isolation={level}", "--read", log.parent, "--audit", log]
    command = [binary, "run", *options, "-c", LOCK_ALL, "--", f"{log}.d"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as locker:
        locked = set(locker.stdout.readline().split())
        beside = cli("run", "--audit", log, "-c", "print('ran')")
    assert (beside.stdout, beside.stderr, locker.returncode) == ("ran\n", "", 0)
    assert locked == {b"journal"}
    assert verify(log)["records"] == 3
