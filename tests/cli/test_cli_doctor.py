"""`fumehood doctor` says what a run really gets, and what would strengthen it."""

import json
import os
import resource
import signal
import subprocess

import pytest

from support import hosts
from support.hosts import Host
from support.service import wait_for


def doctor_on(*traits, flags=(), before=""):
    with hosts.staged(Host(traits)) as stage:
        command = [stage.binary, "doctor", "--json", "--python", hosts.PYTHON, *flags]
        if before:
            command = ["unshare", "--user", "--map-root-user", "sh", "-ec", before, "sh", *command]
        done = stage.call(*command)
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["problem"])
    return report


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_it_agrees_with_a_run(cli, level, profile):
    flags = ["--profile", profile, "--set", f"isolation={level}"]
    report = json.loads(cli("doctor", "--json", *flags).stdout)
    text = cli("doctor", *flags)
    got = json.loads(cli("run", "--json", *flags, "-c", "").stdout)["isolation"]
    assert (report["level"], report["problem"], text.returncode) == (level, None, 0)
    rows = [line.split(maxsplit=2) for line in text.stdout.splitlines()]
    for name, layer in report["layers"].items():
        advice = layer.pop("advice")
        assert advice or layer["state"] == "enforced", name
        assert text.stdout.count(advice) == 1 if advice else [name, *layer.values()] in rows
    assert report["layers"] == got["layers"]


def test_following_its_advice_strengthens_the_layer(cli, level):
    flags = ["--json", "--set", f"isolation={level}", "--memory", "unlimited"]
    layers = json.loads(cli("doctor", *flags).stdout)["layers"]
    for name in ("memory", "commands"):
        assert layers[name]["state"] == "none"
        flags += ["--set", layers[name]["advice"].split("--set ")[1].split(",")[0]]
        assert json.loads(cli("doctor", *flags).stdout)["layers"][name]["state"] != "none"


def test_in_a_container():
    report = doctor_on("docker", "user")
    assert (report["level"], report["problem"]) == ("landlock", None)
    assert "seccomp filter" in report["layers"]["filesystem"]["advice"]
    assert "cgroup" in report["layers"]["memory"]["advice"]
    assert any("the namespaces level failed" in note for note in report["notes"])


def test_where_a_sysctl_turns_namespaces_off(level):
    if level != "namespaces":
        pytest.skip("that sysctl is set inside a user namespace")
    report = doctor_on("user", before='echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"')
    assert "sysctl -w user.max_user_namespaces=" in report["layers"]["network"]["advice"]


def test_where_nothing_can_hold():
    report = doctor_on("docker", "no-landlock", "user")
    assert (report["level"], report["host"]["landlock_abi"]) == (None, 0)
    assert "Landlock" in report["problem"]


def test_a_required_layer_that_cannot_hold_is_a_problem():
    report = doctor_on("docker", "user", flags=["--set", "require+=disk"])
    assert report["layers"]["disk"]["state"] == "best_effort"
    assert "disk layer" in report["problem"]


def test_a_missing_interpreter_is_a_problem(cli):
    done = cli("doctor", "--python", "/no/such/python")
    assert done.returncode == 1
    assert "/no/such/python" in done.stdout


def test_a_log_that_takes_no_record_is_a_problem(cli, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, 2**30))

    log = tmp_path / "log"
    log.touch()
    os.truncate(log, 2**30)
    done = cli(
        "doctor", "--audit", log, "--set", "audit.max_size=unlimited", preexec_fn=limit_files
    )
    assert done.returncode == 1
    assert "Code can't run here: the audit log did not take a record" in done.stdout
    assert "File too large" in done.stdout


def test_an_interrupt_is_no_verdict_on_the_host(binary, tmp_path):
    python, started = tmp_path / "python", tmp_path / "work" / "started"
    started.parent.mkdir()
    subprocess.run([hosts.PYTHON, "-m", "venv", "--without-pip", python], check=True)
    [site] = python.glob("lib/python*/site-packages")
    hook = (
        "import os, time; os.getcwd().endswith('/work') and (open('started', 'w'), time.sleep(9))"
    )
    (site / "slow.pth").write_text(hook)
    command = [binary, "doctor", "--python", python / "bin/python", "--work-dir", started.parent]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as doctor:
        wait_for(started.exists, "the empty program")
        doctor.terminate()
        assert (doctor.stdout.read(), doctor.wait()) == (b"", -signal.SIGTERM)
