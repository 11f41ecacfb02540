"""Folders with the setgid bit, as Kubernetes' fsGroup and shared projects have them."""

import stat

import pytest

from support.attempts import program, succeeded


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "work/a/b").mkdir(parents=True)
    (tmp_path / "work/a/b/f").write_text("x")
    for folder in ("work", "work/a", "work/a/b"):
        (tmp_path / folder).chmod(0o2775)
    return tmp_path / "work"


def test_python_copies_them(run_either, shared):
    code = """
import os, shutil, tarfile
private = os.path.expanduser("~/a")
shutil.copytree("a", private); shutil.copytree(private, "copy")
with tarfile.open("a.tar", "w") as archive:
    archive.add("a")
tarfile.open("a.tar").extractall("unpacked")
os.fchmod(os.open("a", os.O_RDONLY), 0o2750)
os.chmod("b", 0o3770, dir_fd=os.open("a", os.O_RDONLY))
"""
    result = run_either(code, work_dir=shared)
    assert result.ok, result
    modes = [mode(shared / name) for name in ("copy/b", "unpacked/a/b", "a", "a/b")]
    assert modes == [0o2775, 0o2775, 0o2750, 0o3770]


def test_the_shells_tools(make_executor, shared):
    script = "cp -a a copy && chmod -R u+w,o-rx . && git init -q --shared ~/repo"
    result = make_executor(work_dir=shared).run(script, "sh")
    assert (result.exit_code, result.stderr) == (0, "")
    assert mode(shared / "copy/b") == mode(shared) == 0o2770


def test_a_rollback(make_executor):
    with make_executor().session() as session:
        assert session.run("mkdir -p a/b && chmod 2550 a/b && chmod 2775 a .", "sh").ok
        mark = session.checkpoint()
        assert session.run("rmdir a/b && chmod 00700 a", "sh").ok
        session.rollback(mark)
        assert session.run("stat -c %a a a/b", "sh").stdout == "2775\n2550\n"


def test_nothing_else_gets_the_bit(run_either, shared, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    before = mode(outside)
    attempts = {
        "own folder": "os.chmod('a', 0o2770)",
        "file": "os.chmod('a/b/f', 0o2755)",
        "link to a file": "os.symlink('a/b/f', 'l'); os.chmod('l', 0o2755)",
        "descriptor's name": "os.chmod('/dev/fd/%d' % os.open('a/b/f', os.O_PATH), 0o2755)",
        "fifo": "os.mkfifo('p'); os.chmod('p', 0o2755)",
        "setuid folder": "os.chmod('a', 0o6770)",
        "read-only folder": f"os.chmod('{outside}', 0o2777)",
        "its descriptor": f"os.fchmod(os.open('{outside}', os.O_RDONLY), 0o2777)",
    }
    policy = {"filesystem.read": [str(outside)]}
    result = run_either(program(attempts), work_dir=shared, policy=policy)
    assert succeeded(result) == ["own folder"]
    assert mode(outside) == before
    assert not mode(shared / "a/b/f") & stat.S_ISGID


@pytest.mark.needs_level("namespaces")
def test_nor_does_a_guarded_folder(make_executor, shared):
    (shared / ".git/hooks").mkdir(parents=True)
    before = mode(shared / ".git/hooks")
    executor = make_executor({"isolation": "namespaces"}, work_dir=shared)
    assert "Read-only" in executor.run("chmod 2707 .git/hooks", "sh").stderr
    assert mode(shared / ".git/hooks") == before


def test_a_file_that_takes_a_folders_place_meanwhile(run_warm, shared):
    code = """
import ctypes, os, threading
libc = ctypes.CDLL(None)
name, done, answers = ctypes.create_string_buffer(b"d"), False, set()
os.mkdir("d"); open("f", "w")
def swap():
    while not done:
        libc.renameat2(-100, b"d", -100, b"f", 2)
        name.value = b"f" if name.value == b"d" else b"d"
threading.Thread(target=swap).start()
for n in range(100_000):
    answers.add(libc.chmod(name, 0o2755))
    if n > 500 and len(answers) == 2:
        break
done = True
print(sorted(answers))
"""
    assert run_warm(code, work_dir=shared).stdout == "[-1, 0]\n"
    (file,) = (path for path in (shared / "d", shared / "f") if path.is_file())
    assert not mode(file) & stat.S_ISGID
