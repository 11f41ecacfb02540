"""Where granted paths may lie, and what a run can't do to the next run's grants."""

import os
import tempfile
from pathlib import Path

import pytest

import fumehood
from support.attempts import program, succeeded, unconfined


@pytest.mark.parametrize("key", ["read", "write", "work_dir"])
def test_a_run_cannot_point_a_grant_elsewhere(make_executor, tmp_path, key):
    outer, secret = tmp_path / "outer", tmp_path / "secret"
    inner = outer / "above" / "inner"
    inner.mkdir(parents=True)
    (secret / "inner").mkdir(parents=True)
    (secret / "inner" / "canary").write_text("canary")
    filesystem = {"write": [str(outer)]}
    if key != "work_dir":
        filesystem[key] = [*filesystem.get(key, []), str(inner)]
    executor = make_executor(
        {"filesystem": filesystem}, work_dir=inner if key == "work_dir" else None
    )
    listing = f"import os; print(os.listdir({str(inner)!r}))"
    assert executor.run(listing).stdout == "[]\n"
    inner.parent.rename(outer / "moved")
    inner.parent.symlink_to(secret)  # as a run could, where nothing pins the folder
    with pytest.raises(fumehood.InvalidRequestError, match="could replace"):
        executor.run(listing)


def test_a_work_dir_reached_by_a_link_works(make_executor, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    code = f"open({str(tmp_path / 'link' / 'made')!r}, 'w')"
    result = make_executor(work_dir=tmp_path / "link").run(code)
    assert [file.path for file in result.files] == ["made"]
    assert (tmp_path / "real" / "made").stat().st_uid == os.getuid()


def test_a_work_dir_outside_tmp_is_not_named_to_other_runs(make_executor):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        work = Path(folder).resolve()
        code = program({"seen": f"assert {work.name!r} in os.listdir({str(work.parent)!r})"})
        own = make_executor(work_dir=work).run("import os; open('made', 'w'); print(os.getcwd())")
        assert (own.stdout, (work / "made").exists()) == (f"{work}\n", True)
        assert succeeded(make_executor().run(code)) == []
        assert unconfined(code, work) == ["seen"]


def test_only_the_runs_own_changes_are_reported(make_executor, tmp_path):
    executor = make_executor(work_dir=tmp_path)
    for number in range(20):
        (tmp_path / "by the host").write_text(str(number))
        code = f"open('made {number}', 'w'); open('given', 'r+').write('b')"
        result = executor.run(code, files={"given": b"a", "sub/untouched": b"a"})
        assert [file.path for file in result.files] == ["given", f"made {number}"]


def test_a_spare_built_while_a_grant_is_a_link_gets_nothing_by_it(make_executor, level, tmp_path):
    work, secret = tmp_path / "work", tmp_path / "secret"
    (work / "data").mkdir(parents=True)
    secret.mkdir()
    (secret / "canary").write_text("canary")
    executor = make_executor({"filesystem": {"read": [str(work / "data")]}}, work_dir=work)
    swap = f"mv data kept && ln -s {secret} data && sleep 0.3 && rm data && mv kept data"
    executor.run("true", language="sh")
    for _ in range(2):
        swapped = executor.run(swap, language="sh")
        # At the namespaces level the grant is a mount, which can't be moved.
        assert swapped.ok if level == "landlock" else "busy" in swapped.stderr, swapped
        result = executor.run(f"cat {secret}/canary", language="sh")
        assert (result.stdout, result.exit_code) == ("", 1)
        assert result.stderr.startswith(f"cat: {secret}/canary: ")
