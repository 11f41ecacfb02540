"""What a result says that a run did to its workspace, be the folder small, or large and watched."""

import json
import os
import random
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fumehood
from support.hosts import ORDINARY, staged
from support.service import serve_tenant, wait_for

WATCHED = 300  # more names than are walked for each run
QUEUE = Path("/proc/sys/fs/inotify/max_queued_events")


def paths(result):
    return [file.path for file in result.files]


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("old")
    return folder


def enlarge(folder, count=WATCHED):
    return plant(folder, *(f"bulk/{number}" for number in range(count)))


def shell(where, script, **options):
    result = where.run(script, "bash", **options)
    assert result.ok, result
    return result


@pytest.fixture(params=["small", "large"])
def work(request, tmp_path):
    plant(tmp_path, "a", "b", "docs/one", "docs/sub/two")
    return enlarge(tmp_path) if request.param == "large" else tmp_path


@pytest.fixture
def executor(make_executor, work):
    made = make_executor({"validator.mode": "off"}, work_dir=work)
    assert not shell(made, "true").files
    return made


def test_deletions_renames_and_links(executor):
    script = "rm a; mv b c; mv docs/sub moved; ln -s /nowhere link; : > brief; rm brief"
    result = shell(executor, script, return_files=True)
    assert [(file.path, file.content) for file in result.files] == [
        ("c", b"old"),
        ("moved/two", b"old"),
    ]
    assert result.deleted == ["a", "b", "docs/sub", "docs/sub/two"]
    assert result.links == [{"path": "link", "type": "link", "target": "/nowhere"}]
    result = shell(executor, "rm -r docs link c; : > docs; mkdir c; echo >> moved/two")
    assert (paths(result), result.links) == (["docs", "moved/two"], [])
    assert (result.deleted, result.warnings) == (["c", "docs", "docs/one", "link"], [])


def test_what_the_host_did_between_runs_is_not_listed(executor, work):
    (work / "a").unlink()
    plant(work, "b", "new/file")
    result = shell(executor, "echo >> new/file")
    assert (paths(result), result.deleted) == (["new/file"], [])


@pytest.mark.parametrize("on_host", [False, True])
def test_given_files_count_once_they_are_removed(make_executor, tmp_path, on_host):
    executor = make_executor(work_dir=enlarge(tmp_path) if on_host else None)
    files = {"kept": "x", "gone": "x", "in/gone": "x", "__pycache__/x": "x"}
    result = shell(executor, "rm -r gone in", files=files)
    assert (paths(result), result.deleted) == ([], ["gone", "in", "in/gone"])


def test_steps_on_a_server():
    with serve_tenant() as server, server.executor().session() as session:
        session.write_file("a", "x")
        result = shell(session, "mv a b; ln -s b c", filename="step.sh")
        assert (paths(result), result.deleted, result.links[0].target) == (["b"], ["a"], "b")


def test_a_write_through_another_hard_link(executor):
    assert paths(shell(executor, "ln a brief; echo >> brief; rm brief")) == ["a"]
    assert paths(shell(executor, "mkdir d; ln b d/brief; echo >> d/brief; rm d/brief")) == ["b"]
    shell(executor, "ln a docs/twin")
    assert paths(shell(executor, "echo >> a")) == ["a", "docs/twin"]


def test_a_write_through_a_hard_link_in_another_granted_folder(make_executor, tmp_path):
    work, other = enlarge(plant(tmp_path / "work", "a")), plant(tmp_path / "other", "x")
    os.link(work / "a", other / "twin")
    executor = make_executor({"filesystem.write": [str(other)]}, work_dir=work)
    assert paths(shell(executor, f"echo >> {other}/twin")) == ["a"]


def test_a_write_through_a_mapping_that_an_earlier_step_made(executor):
    with executor.session() as session:
        code = "import mmap; file = open('a', 'r+b'); view = mmap.mmap(file.fileno(), 0)"
        assert session.run(f"{code}; file.close()").ok
        shell(session, "find . -type f ! -name a -exec cat {} +")
        assert paths(session.run("view[:3] = b'new'")) == ["a"]


def test_more_events_than_the_kernel_queues(make_executor, tmp_path):
    if (events := int(QUEUE.read_text())) > 100_000:
        pytest.skip("this host's inotify queue takes too long to fill")
    executor = make_executor(work_dir=enlarge(plant(tmp_path, "a")))
    code = f"import os\nfor _ in range({events}): open('bulk/1').close()\n"
    result = executor.run(code + "os.remove('a'); open('new', 'w').close()")
    assert (paths(result), result.deleted) == (["new"], ["a"])


def test_runs_that_overlap_each_get_their_own_changes(executor, work):
    with ThreadPoolExecutor() as pool:
        script = "rm a; : > first; until test -e second; do sleep 0.01; done"
        first = pool.submit(shell, executor, script)
        wait_for((work / "first").exists)
        second = shell(executor, "rm b; : > second")
        assert (paths(second), second.deleted) == (["second"], ["b"])
        assert "first" in paths(first.result()) and "a" in first.result().deleted


def census(folder):
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        is_file = stat.S_ISREG(status.st_mode)
        found[str(path.relative_to(folder))] = is_file and (status.st_ino, status.st_ctime_ns)
    return found


def test_any_series_of_changes_agrees_with_a_walk(make_executor, tmp_path):
    names = ["a", "b", "c", "d/a", "d/b", "d/e/a", "d/e", "d"]
    acts = ["echo >> {}", "echo >> {}", "rm -r {}", "mv -T {} {}", "mkdir -p {}", "ln {} {}"]
    chance = random.Random(1)

    def script():
        chosen = chance.choices(acts, k=chance.randint(1, 3))
        return "; ".join(act.format(*chance.sample(names, 2)) for act in chosen) + "; true"

    with make_executor({"validator.mode": "off"}, work_dir=enlarge(tmp_path)).session() as session:
        for _ in range(15):
            subprocess.run(["sh", "-c", script()], cwd=tmp_path, capture_output=True, check=True)
            before, result, now = census(tmp_path), shell(session, script()), census(tmp_path)
            assert paths(result) == sorted(n for n in now if now[n] and now[n] != before.get(n))
            gone = [n for n in before if n not in now or bool(now[n]) != bool(before[n])]
            assert result.deleted == sorted(gone)


def test_deep_files_are_listed_and_a_warning_names_what_is_too_deep(make_executor):
    code = """
import os
for depth, name in enumerate(["d"] * 100 + ["x" * 200] * 21, 1):
    os.mkdir(name)
    os.chdir(name)
    if depth == 100:
        open("deep", "w").close()
open("too deep", "w").close()
"""
    result = make_executor().run(code)
    assert result.ok and paths(result) == ["d/" * 100 + "deep"]
    (warning,) = result.warnings
    assert "too deep" in warning and warning.endswith(": " + "d/" * 30 + "...")


@pytest.mark.needs_level("namespaces")
def test_warnings_say_what_was_too_many_or_too_large():
    code = """
import os
open("big", "w").truncate(129 << 20)
open("file", "w").close()
for number in range(10_003):
    os.link("file", f"file {number}")
"""
    with fumehood.Executor(policy={"limits.file_size": "1GiB"}) as executor:
        result = executor.run(code, return_files=True)
    assert result.warnings == [
        "`files` has the first 10000 paths, and leaves out 5 more",
        "`files` has no content for those too large to return, past 128MiB in all: big",
    ]


def test_a_warning_names_a_folder_that_could_not_be_read(open_stage):
    work = open_stage.make_folder()
    open_stage.make_folder().rename(work / "shut before")
    (work / "shut before").chmod(0)
    code = "os.mkdir('shut', 0o300); open('shut/file', 'w').close(); open('seen', 'w').close()"
    result = open_stage.run(code, "--work-dir", work)
    assert [file["path"] for file in result["files"]] == ["seen"]
    assert "changes are not listed in folders that could not be read: shut" in result["warnings"]


@pytest.fixture
def open_stage():
    with staged(ORDINARY) as stage:
        yield stage


@pytest.mark.lengthy
def test_a_command_in_a_huge_folder_looks_at_a_part_first_and_says_so(cli, tmp_path):
    (plant(tmp_path, "a", "bulk/first") / "bulk/deeper").mkdir()
    for number in range(20_000):
        os.link(tmp_path / "bulk/first", tmp_path / f"bulk/{number}")
    code = "import os; os.remove('a'); open('bulk/deeper/new', 'w').close()"
    result = json.loads(cli("run", "--json", "--work-dir", tmp_path, "-c", code).stdout)
    assert "bulk/deeper/new" in [file["path"] for file in result["files"]]
    assert result["deleted"] == ["a"]
    assert "deleted or moved is listed only among the first 20000 names" in result["warnings"][-1]
    assert cli("run", "--work-dir", tmp_path, "-c", "pass").stderr == ""
