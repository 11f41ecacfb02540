"""The shipped manifests as real pods. Each class deploys one folder of them over the last."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import fleet
import pytest
from fleet import get, kubectl, through_replica, through_service

from support.selftest import with_status
from support.steps import printed

# What a self-test can try from another pod, and what it can only try beside the server.
FROM_ANYWHERE = """privileges.setuid kernel.tiocsti limits.memory limits.processes limits.disk
    leftovers.workspace leftovers.tmp""".split()
FROM_BESIDE = """files.read files.write files.chmod network.tcp network.udp network.unix
    processes.signal processes.see""".split()
TREE = "find . -mindepth 1 -printf '%p %m\\n' | sort; cat a/b/file"


@pytest.fixture(scope="class", autouse=True)
def deployed(request, tmp_path_factory):
    fleet.deploy(tmp_path_factory.mktemp("deploy"), request.cls.folder)


@pytest.fixture
def replicas():
    return fleet.wait_until(fleet.settled)


@pytest.fixture
def executor():
    with through_service() as opened:
        yield opened


def passed_probes(output):
    """A pod's log also has the lines of progress, from standard error."""
    (report,) = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert report["ok"] and report["isolation"]["level"] == "landlock", report
    return set(with_status(report, "passed"))


def selftest_inside(replica, *groups):
    command = ["fumehood", "selftest", "--json", "--server=127.0.0.1:8080", *groups]
    token = f"FUMEHOOD_TOKEN={fleet.TOKEN}"
    return passed_probes(kubectl("exec", replica, "--", "env", token, *command))


def check_modes_and_rollback(executor):
    """fsGroup gives /tmp the setgid bit, which each new folder inherits and chmod keeps."""
    with executor.session() as session:
        printed(session, "mkdir -p a/b && echo kept >a/b/file && chmod -R o-rx,u+x a", "sh")
        printed(session, "import shutil; shutil.copytree('a', 'copy'); value = 'kept'")
        before = printed(session, TREE, "sh")
        assert "./a/b 27" in before
        mark = session.checkpoint()
        printed(session, "rm -r a/b && chmod 00700 a copy && touch new", "sh")
        printed(session, "value = 'lost'")
        assert session.rollback(mark) == []
        assert printed(session, TREE, "sh") == before
        assert printed(session, "print(value)") == "kept"


@contextmanager
def load():
    """Yields the list of results so far. Any request that fails makes the block fail."""
    results, stop = [], threading.Event()

    def send(requests_per_connection, code):
        while not stop.is_set():
            with through_service() as executor:
                for _ in range(requests_per_connection):
                    if not stop.wait(1):
                        results.append(executor.run(code))

    # New connections, lasting connections, and runs that are in flight when their pod is stopped.
    kinds = [(1, "print(42)"), (100, "print(42)"), (1, "import time; time.sleep(8); print(42)")]
    with ThreadPoolExecutor(len(kinds)) as pool:
        senders = [pool.submit(send, *kind) for kind in kinds]
        try:
            yield results
        finally:
            stop.set()
    for sender in senders:
        sender.result()
    assert [result for result in results if not result.ok or result.stdout != "42\n"] == []


class TestBase:
    folder = "base"

    def test_two_replicas_are_ready_and_confined(self, replicas):
        (endpoints,) = get("endpointslices")["items"]
        ready = [each for each in endpoints["endpoints"] if each["conditions"]["ready"]]
        assert sorted(each["targetRef"]["name"] for each in ready) == sorted(replicas)
        look = """id -u; stat -c '%a %g' /tmp; cat /sys/fs/cgroup/memory.max
            grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/1/status"""
        assert kubectl("exec", replicas[0], "--", "sh", "-c", look).split() == [
            *("10001", "2777", "10001", str(3 << 30)),
            *("CapBnd:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"),
        ]

    def test_runs_become_warm_and_are_audited(self, executor):
        def run_warm():
            result = executor.run("print(6 * 7)")
            assert (result.stdout, result.isolation.level) == ("42\n", "landlock"), result
            return result.isolation.warm and result

        result = fleet.wait_until(run_warm)
        fleet.wait_until(lambda: result.request_id in kubectl("logs", fleet.REPLICAS, "--tail=-1"))

    def test_selftest_through_the_service(self):
        address = get("service/fumehood")["spec"]["clusterIP"]
        status, report = fleet.run_client("selftest", "--json", f"--server={address}:8080")
        assert status == 0, report
        assert set(FROM_ANYWHERE) - passed_probes(report) == set(), report

    def test_selftest_beside_a_replica(self, replicas):
        passed = selftest_inside(replicas[0], "files", "network", "processes")
        assert set(FROM_BESIDE) - passed == set()

    def test_a_session_works_through_either_replica(self, replicas):
        with through_replica(replicas[0]) as first, through_replica(replicas[1]) as second:
            for holder, other in (first, second), (second, first):
                with holder.session() as session:
                    printed(session, "value = 41")
                    assert other.sessions() == []
                    passed_on = other.session(id=session.id)
                    assert printed(passed_on, "value += 1; print(value)") == "42"
                    passed_on.write_file("note", "passed on")
                    assert printed(session, "print(value, open('note').read())") == "42 passed on"

    def test_chmod_and_rollback_under_fsgroup(self, executor):
        check_modes_and_rollback(executor)

    def test_the_image_can_show_a_diff(self, replicas):
        script = """cd "$(mktemp -d)" && echo old >file &&
            fumehood exec --review -- sh -c 'echo new >file' && fumehood changes diff"""
        assert "-old\n+new\n" in kubectl("exec", replicas[0], "--", "sh", "-c", script)

    def test_the_daily_restart_fails_no_request(self, replicas):
        with load() as results:
            fleet.wait_until(lambda: results)
            before = len(results)
            successors = fleet.finish_restart(fleet.start_restart())
            during = results[before:]
        assert not set(successors) & set(replicas)
        log = kubectl("logs", fleet.REPLICAS, "--tail=-1")
        assert {result.request_id in log for result in during} == {False, True}
        print(f"{len(during)} requests during the rollout")


class TestUserNamespaces:
    folder = "overlays/user-namespaces"

    def test_each_replica_is_another_user_on_the_node(self, replicas):
        maps = [kubectl("exec", name, "--", "cat", "/proc/1/uid_map").split() for name in replicas]
        assert len({"0", *(outside for _, outside, _ in maps)}) == 3, maps

    def test_selftest_beside_a_replica(self, replicas):
        passed = selftest_inside(replicas[0], *FROM_BESIDE, "privileges")
        assert {*FROM_BESIDE, "privileges.setuid"} - passed == set()

    def test_chmod_and_rollback_under_fsgroup(self, executor):
        check_modes_and_rollback(executor)


class TestPausedSessions:
    folder = "overlays/paused-sessions"

    def test_a_session_survives_the_daily_restart(self, replicas, executor):
        with executor.session() as session:
            printed(session, "numbers = (n for n in range(9)); next(numbers)")
            printed(session, "mkdir -p a/b && echo kept >a/b/file", "sh")
            before = printed(session, TREE, "sh")
            successors = fleet.finish_restart(fleet.start_restart())
            assert not set(successors) & set(replicas)

            assert printed(session, "print(next(numbers))") == "1"
            assert printed(session, TREE, "sh") == before
            for expected, replica in enumerate(successors, 2):
                with through_replica(replica) as direct:
                    attached = direct.session(id=session.id)
                    assert printed(attached, "print(next(numbers))") == str(expected)
