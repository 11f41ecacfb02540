"""With no setting at all, fumehood starts on each kind of host, and says what holds there."""

import json
import os

import pytest

from support import hosts
from support.hosts import Host

WORK = """
    import multiprocessing
    attempt("canary", open, sys.argv[1])
    with multiprocessing.Pool(1) as pool:
        report(work=pool.apply(abs, [-42]), root=os.getuid() == 0)
"""
REQUIRED = ("filesystem", "network", "syscalls", "process_tree")


def run_on(traits, *options, code=WORK):
    with hosts.staged(Host(traits)) as stage:
        canary = stage.make_file(stage.make_folder())
        done = stage.fumehood_run(code, *options, args=[canary])
        assert stage.control(WORK, args=[canary])["canary"] == "ok"
    return done


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        (("docker", "user"), "landlock"),
        (("no-cgroups", "masked-proc", "docker"), "landlock"),
        (("ubuntu", "user"), "landlock"),
        (("masked-proc", "user"), "namespaces"),
        (("masked-proc",), "namespaces"),
        (("no-landlock", "user"), "namespaces"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else value,
)
def test_it_finds_the_level_that_the_host_allows(traits, expected):
    if expected == "namespaces" and "namespaces" not in os.getenv("FUMEHOOD_TEST_LEVELS", expected):
        pytest.skip("this host has no namespaces level")
    done = run_on(traits)
    assert done.returncode == 0, done
    result = json.loads(done.stdout)
    report = json.loads(result["stdout"])
    assert report.pop("canary") != "ok"
    assert report == {"work": 42, "root": False}
    assert result["isolation"]["level"] == expected
    layers = result["isolation"]["layers"]
    assert {layers[name]["state"] for name in REQUIRED} == {"enforced"}
    assert layers["memory"]["state"] != "none"
    assert ("landlock" in layers["filesystem"]["mechanism"].lower()) == (
        "no-landlock" not in traits
    )


@pytest.mark.parametrize(
    ("traits", "options", "named"),
    [
        (("docker", "no-landlock", "user"), (), "landlock"),
        (("no-seccomp", "user"), (), "seccomp"),
        (("docker", "listener", "user"), (), "seccomp listener"),
        (("ubuntu", "user"), ("--set", "isolation=namespaces"), "namespace"),
        (("no-cgroups", "user"), ("--set", "require=[memory]"), "memory"),
        (("docker", "user"), ("--set", "require=[disk]"), "disk"),
    ],
)
def test_nothing_runs_where_a_required_layer_cannot_hold(traits, options, named):
    done = run_on(traits, *options, code="print('started')")
    assert done.returncode == 125
    assert "started" not in done.stdout
    assert named in (done.stdout + done.stderr).lower()


@pytest.mark.needs_level("namespaces")
def test_before_linux_5_14_the_rlimit_on_tasks_is_not_taken_for_the_runs_own():
    code = "import resource; report(tasks=resource.getrlimit(resource.RLIMIT_NPROC)[1])"
    options = ("--set", "isolation=namespaces", "--set", "limits.processes=8")
    found = {}
    for name, traits in {"new": (), "old": ("old-release",)}.items():
        result = json.loads(run_on(("no-cgroups", *traits, "user"), *options, code=code).stdout)
        state = result["isolation"]["layers"]["processes"]["state"]
        found[name] = json.loads(result["stdout"])["tasks"] > 2048, state
    assert found == {"new": (False, "enforced"), "old": (True, "best_effort")}
