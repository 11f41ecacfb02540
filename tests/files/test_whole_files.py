"""Files are replaced whole or not at all, and a full disk is called what it is."""

import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

import fumehood
from fumehood._adapters import transfer
from fumehood._adapters.workspace import Workspace

PRELUDE = """
import json, os, pathlib, subprocess, sys, fumehood
disk, level = pathlib.Path(sys.argv[1]), sys.argv[2]
executor = fumehood.Executor(work_dir=disk, policy={"isolation": level})
TOO_MUCH = "#" * (2 << 20)
for name in ("data.csv", "first"):
    (disk / name).write_text("old")
def attempt():
"""
REPORT = """
try:
    said = attempt()
except (fumehood.FumehoodError, OSError) as error:
    said = f"{type(error).__name__}: {error}"
print(json.dumps([said, {path.name: path.read_text() for path in disk.iterdir()}]))
"""
ATTEMPTS = {
    "files": """
        result = executor.run("", files={"first": "new", "a/b": "", "data.csv": TOO_MUCH})
        return f"{result.status}: {result.message}"
    """,
    "a step's files": """
        result = executor.session().run("", files={"first": "new", "data.csv": TOO_MUCH})
        return f"{result.status}: {result.message}"
    """,
    "a saved script": """
        result = executor.run(TOO_MUCH, filename="data.csv", save=True, files={"first": "new"})
        return f"{result.status}: {result.message}"
    """,
    "write_file": "executor.session().write_file('data.csv', TOO_MUCH)",
    "upload": """
        import tempfile
        with tempfile.NamedTemporaryFile("w") as file:
            print(TOO_MUCH, file=file, flush=True)
            executor.session().upload(file.name, "data.csv")
    """,
    "download": """
        session = fumehood.Executor().session()
        session.write_file("data.csv", TOO_MUCH)
        session.download("data.csv", disk / "data.csv")
    """,
    "an adapter's upload": """
        from fumehood._adapters import transfer, workspace
        transfer.write(workspace.Workspace(executor), "data.csv", TOO_MUCH.encode(), None)
    """,
    "an adapter's mirror": """
        from fumehood._adapters.folder import Folder
        Folder(disk).write("data.csv", TOO_MUCH.encode())
    """,
    "--output-dir": """
        code = '''if True:
            sized = lambda data: len(data).to_bytes(4, "little") + data
            parts = [b"output", b"mime_type", b"text/plain", b"data", bytes(2 << 20)]
            open(63, "wb", closefd=False).write(sized(b"".join(map(sized, parts))))
        '''
        command = [os.environ["FUMEHOOD_BINARY"], "run", "--output-dir", disk, "-c", code]
        return subprocess.run(command, capture_output=True, text=True).stderr
    """,
}
CAUSE = "data.csv: the host's disk is full"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")
@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("files", ["internal_error", CAUSE]),
        ("a step's files", ["internal_error", CAUSE]),
        ("a saved script", ["internal_error", CAUSE]),
        ("write_file", ["UnavailableError", CAUSE]),
        ("an adapter's upload", ["OSError", CAUSE]),
        ("upload", ["UnavailableError", CAUSE]),
        ("download", ["No space left", "data.csv"]),
        ("an adapter's mirror", ["No space left"]),
        ("--output-dir", ["No space left"]),
    ],
)
def test_a_full_disk_leaves_everything_as_it_was(level, tmp_path, way, words):
    body = "".join(f"    {line}\n" for line in dedent(ATTEMPTS[way]).splitlines())
    mount = ["sh", "-c", 'mount -t tmpfs -o size=1m small "$0" && exec "$@"', tmp_path]
    program = [sys.executable, "-c", PRELUDE + body + REPORT, tmp_path, level]
    done = subprocess.run(["unshare", "--mount", *mount, *program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said, left = json.loads(done.stdout)
    assert left == {"data.csv": "old", "first": "old"}
    assert all(word in said for word in words) and "limits.disk" not in said, said


def test_the_sandboxs_own_full_disk_is_its_limit(make_executor):
    with make_executor({"limits.disk": "4MiB"}).session() as session:
        session.write_file("data", b"x" * (3 << 20))
        with pytest.raises(fumehood.InvalidRequestError, match=r"limits\.disk"):
            session.write_file("data", b"y" * (3 << 20))
        assert session.read_file("data") == b"x" * (3 << 20)


@pytest.mark.needs_level("namespaces")
def test_so_it_is_for_a_steps_files():
    with fumehood.Executor(policy={"limits.disk": "4MiB"}) as executor:
        session = executor.session()
        session.write_file("data", b"x" * (3 << 20))
        assert session.run("", files={"data": b"y" * (3 << 20)}).limit == "disk"
        assert session.read_file("data") == b"x" * (3 << 20)


def test_a_replaced_file_keeps_its_mode_and_its_other_names_their_content(make_executor, tmp_path):
    (tmp_path / "tool").write_text("old")
    (tmp_path / "tool").chmod(0o750)
    os.link(tmp_path / "tool", tmp_path / "twin")
    assert make_executor(work_dir=tmp_path).run("", files={"tool": "new"}).ok
    assert (tmp_path / "tool").stat().st_mode & 0o7777 == 0o750
    assert [(tmp_path / name).read_text() for name in ("tool", "twin")] == ["new", "old"]


def test_an_adapters_upload_goes_where_open_would(make_executor, tmp_path):
    (tmp_path / "tool").touch(0o700)
    (tmp_path / "link").symlink_to("tool")
    workspace = Workspace(make_executor(work_dir=tmp_path))
    for path in ("link", "/dev/null"):
        transfer.write(workspace, path, b"new", None)
    assert (tmp_path / "link").is_symlink() and (tmp_path / "tool").read_text() == "new"
    assert (tmp_path / "tool").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("name", "words"),
    [("read-only", "Permission denied"), ("link", "link"), ("new", "it is a folder")],
)
def test_one_file_that_is_refused_keeps_the_others_out(make_executor, tmp_path, name, words):
    for existing in ("first", "read-only"):
        (tmp_path / existing).write_text("old")
    (tmp_path / "read-only").chmod(0o444)
    (tmp_path / "link").symlink_to("first")
    files = {"first": "new", name: "new", "new/file": "new"}
    result = make_executor(work_dir=tmp_path).run("print('ran')", files=files)
    assert (result.status, result.stdout) == ("error", "") and words in result.message
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        ["first", "link", "read-only"], "old"
    )
