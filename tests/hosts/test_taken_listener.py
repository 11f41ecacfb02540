"""An ancestor holds the kernel's one seccomp listener, as on WSL2 with mirrored networking."""

import json
import socket
import stat

import pytest

from support import faults, hosts

TRAITS = [("listener", "user"), ("no-cgroups", "listener", "user"), ("listener",)]


@pytest.fixture(params=TRAITS, ids="+".join)
def stage(request):
    with hosts.staged(hosts.Host(request.param)) as made:
        made.env["XDG_CACHE_HOME"] = str(made.make_folder())  # so the interpreter is asked here
        yield made


@pytest.fixture
def watched():
    with hosts.staged(hosts.Host(TRAITS[1])) as made:
        yield made


def test_the_landlock_level_refuses_with_the_remedy(stage):
    canary = stage.make_file(stage.make_folder())
    canary.chmod(0o644)
    options = ["--audit", "off", "--set", "isolation=landlock"]
    done = stage.call(stage.binary, "exec", *options, "--", "chmod", "600", canary)
    assert done.returncode == 125
    assert "seccomp listener" in done.stderr and "namespaces level" in done.stderr
    assert stat.S_IMODE(canary.stat().st_mode) == 0o644

    report = json.loads(stage.call(stage.binary, "doctor", "--json", *options).stdout)
    assert report["layers"] == {} and "seccomp listener" in report["problem"]


@pytest.mark.needs_level("namespaces")
def test_the_namespaces_level_has_every_wall(stage):
    with socket.create_server(("127.0.0.1", 0)) as server:
        done = faults.Trial(stage, "namespaces", False, server.getsockname()[1]).run()
    assert faults.judge(done), done


HOARD = """
    import mmap
    held = []
    for _ in range(40):
        memory = mmap.mmap(-1, 4 << 20)
        memory.write(bytes(4 << 20))
        memory.madvise(mmap.MADV_DONTNEED)  # no process is charged for it now
        held.append(memory)
    time.sleep(20)
"""


@pytest.mark.needs_level("namespaces")
def test_the_watchdog_still_sees_memory_that_belongs_to_no_process(watched):
    result = watched.run(HOARD, "--memory", "64MiB", level="namespaces")
    assert (result["status"], result["limit"]) == ("limit", "memory")


@pytest.mark.needs_level("namespaces")
def test_what_only_a_broker_could_count_is_refused(watched):
    code = """
        import mmap, multiprocessing
        attempt("memfd", os.memfd_create, "a")
        attempt("large", mmap.mmap, -1, (4 << 20) + 1)
        attempt("small", mmap.mmap, -1, 4096)
        attempt("array", multiprocessing.Array, "b", 8 << 20)
        report()
    """
    assert set(watched.control(code).values()) == {"ok"}
    expected = {"memfd": "ENOSYS", "large": "EPERM", "small": "ok", "array": "ok"}
    assert watched.probe(code, level="namespaces") == expected
