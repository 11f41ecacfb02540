"""Each call that sets a sandbox up fails in turn. The program then either never starts, or finds
every wall in place; and no process, file or cgroup is left.

Here the calls are those that raise a wall. The `hosts` suite fails many more, and warm runs too.
"""

import json

import pytest

from support import faults, hosts


@pytest.mark.parametrize("host", [hosts.ORDINARY, hosts.ROOT], ids=["user", "root"])
def test_each_call_that_raises_a_wall(host, level):
    with hosts.staged(host) as stage:
        faults.fail_each(stage, level, faults.LAST_WALLS)


@pytest.mark.needs_level("namespaces")
def test_each_call_that_makes_or_watches_a_guard():
    with hosts.staged(hosts.ORDINARY) as stage:
        work, log = stage.make_folder(), stage.folder / "calls"
        kept = stage.make_file(work)
        options = ["--set=isolation=namespaces", f"--set=filesystem.read=[{kept}]"]
        code = f"""
            time.sleep(0.1)  # the init starts to watch only as the code starts
            attempt("write", open, "{kept}", "a")
            report()
        """

        def run(*tampering):
            calls = ("-o", str(log), "-c", "move_mount signalfd4", *tampering)
            return stage.fumehood_run(code, *options, "--work-dir", work, tampering=calls)

        assert json.loads(json.loads(run().stdout)["stdout"]) == {"write": "EROFS"}
        # Of the init's mounts, the guard is the last.
        labels = log.read_text().split()
        last = [
            next(label for label in reversed(labels) if label.startswith(call))
            for call in ("move_mount", "signalfd4")
        ]
        for label in last:
            done = run("-f", label)
            assert done.returncode == 125 and "guard" in done.stdout + done.stderr, done
            assert "write" not in json.loads(done.stdout or "{}").get("stdout", "")
        # A mount that only seems to have been made is noticed, and made again.
        done = run("-f", last[0], "-e", "0")
        assert json.loads(json.loads(done.stdout)["stdout"]) == {"write": "EROFS"}
