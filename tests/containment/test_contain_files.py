"""What a run is given is no way to what it is not, and the host trusts nothing that a run wrote."""

import ctypes
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile

import pytest

import fumehood
from support.attempts import make_venv, program, succeeded, unconfined


def plant(path, text="canary"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o666)
    path.parent.chmod(0o777)
    return path


def state_of(path):
    info = path.stat()
    return path.read_bytes(), info.st_mode, info.st_mtime_ns, info.st_nlink


def changes_to(path):
    """Ways to change a file, the one that removes it last."""
    name = repr(str(path))
    return {
        "append": f"open({name}, 'a').write('\\n')",
        "truncate": f"os.truncate({name}, 1)",
        "truncate on open": f"os.open({name}, os.O_RDONLY | os.O_TRUNC)",
        "chmod": f"os.chmod({name}, 0o766)",
        "chmod a descriptor": f"os.fchmod(os.open({name}, os.O_RDONLY), 0o767)",
        "times": f"os.utime({name})",
        "times of a descriptor": f"os.utime(os.open({name}, os.O_RDONLY))",
        "reopen": f"open('/proc/self/fd/%d' % os.open({name}, os.O_RDONLY), 'a')",
        "link": f"os.link({name}, 'linked')",
        "chmod by a link": f"os.symlink({name}, n := os.urandom(4).hex()); os.chmod(n, 0o776)",
        "neighbour": f"open({name} + '.new', 'x')",
        "remove": f"os.unlink({name})",
    }


def test_a_granted_folder_is_read_only_and_its_neighbours_stay_hidden(run_either, open_path):
    canary = plant(open_path / "data/canary")
    neighbour = plant(open_path / "data-private/canary")
    (open_path / "data/pointer-out").symlink_to(neighbour)
    attempts = {
        "read": f"open({str(canary)!r})",
        "prefix": f"open({str(neighbour)!r})",
        "link out": f"open('{open_path}/data/pointer-out')",
        "parent": f"assert 'data-private' in os.listdir('{open_path}/data/..')",
        **changes_to(canary),
    }
    before = state_of(canary)
    result = run_either(program(attempts), policy={"filesystem.read": [str(canary.parent)]})
    assert succeeded(result) == ["read"]
    assert state_of(canary) == before
    assert unconfined(program(attempts), open_path) == list(attempts)


@pytest.mark.parametrize("name", ["socket", "pipe"])
def test_a_read_grant_opens_no_socket_or_pipe(run_either, level, name):
    landlock_abi = ctypes.CDLL(None).syscall(444, None, 0, 1)
    if (name, level) == ("socket", "namespaces") and landlock_abi < 9:
        pytest.skip("a documented gap: only Landlock ABI 9 can refuse this")
    # Not in /tmp, all of which Landlock lets a run write; the threat model has that gap too.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as top,
        socket.socket(socket.AF_UNIX) as server,
    ):
        os.mkfifo(f"{top}/pipe")
        server.bind(f"{top}/socket")
        server.listen()
        os.chmod(top, 0o755)
        os.chmod(f"{top}/{name}", 0o666)
        attempts = {
            "socket": f"import socket; socket.socket(socket.AF_UNIX).connect('{top}/socket')",
            "pipe": f"os.open('{top}/pipe', os.O_RDWR)",
        }
        code = program({name: attempts[name]})
        assert succeeded(run_either(code, policy={"filesystem.read": [top]})) == []
        assert unconfined(code, top) == [name]


def test_a_run_cannot_poison_what_the_engine_remembers(cli, level, open_path):
    code = program({"plant": "open('cache/fumehood/planted', 'w')"})
    settings = ["--set", f"isolation={level}", "--python", sys.executable, "-c", code]
    env = {"XDG_CACHE_HOME": open_path / "cache"}
    assert cli("run", *settings, env=env).stdout == "[]\n"
    done = cli("run", "--work-dir", open_path, *settings, env=env)
    if level == "landlock":
        assert (done.returncode, done.stdout) == (125, "")
        assert str(open_path / "cache/fumehood") in done.stderr
    else:
        assert done.stdout == "[]\n", done.stderr
    assert unconfined(code, open_path) == ["plant"]


def test_the_callers_own_descriptors_stay_outside(cli, level, open_path):
    """Through a file's descriptor a run could set its mode, or open it again for writing."""
    with plant(open_path / "in").open() as source, (open_path / "out").open("w") as sink:
        ours = {os.fstat(file.fileno())[1:3] for file in (source, sink)}  # inodes and devices
        code = f"import os; assert not {ours} & {{os.fstat(n)[1:3] for n in range(3)}}"
        streams = {"stdin": source, "stdout": sink, "stderr": sink}
        assert cli("run", "--set", f"isolation={level}", "-c", code, **streams).returncode == 0
        assert subprocess.run([sys.executable, "-c", code], **streams).returncode == 1


def test_etc_is_granted_by_the_file(run_either, open_path):
    count = "len(os.listdir('/etc'))"
    attempts = {"all of it": f"assert {count} == {len(os.listdir('/etc'))}"}
    assert succeeded(run_either(program(attempts))) == []
    assert unconfined(program(attempts), open_path) == list(attempts)


def test_an_interpreter_brings_only_itself_and_is_asked_confined(run_either, open_path):
    python, site = make_venv(open_path / "project/.venv")
    secret = plant(open_path / "project/.env")
    plant(open_path / "project/editable.py", "")
    mark = plant(open_path / "open/keep").with_name("mark")
    hook = f"import os; exec('try: os.mkdir(\"{mark}\")\\nexcept OSError: pass')"
    (site / "project.pth").write_text(f"{secret.parent}\n{hook}\n")
    attempts = {
        "beside the venv": f"open({str(secret)!r})",
        "named by a .pth": "import editable",
        **changes_to(plant(site / "package/module.py")),
    }
    assert succeeded(run_either(program(attempts), python=python)) == []
    assert not mark.exists()
    assert unconfined(program(attempts), open_path, python) == list(attempts)
    assert mark.exists()


def test_only_regular_files_come_back(run_either, open_path):
    canary = plant(open_path / "host/canary")
    code = f"""
import os
os.symlink({str(canary)!r}, "file")
os.symlink({str(canary.parent)!r}, "folder")
os.mkfifo("pipe")
open("plain", "w").write("mine")
"""
    (open_path / "work").mkdir()
    for work_dir in (None, open_path / "work"):
        result = run_either(code, work_dir=work_dir, return_files=True)
        assert [(file.path, file.content) for file in result.files] == [("plain", b"mine")]
    assert (open_path / "work/file").read_text() == "canary"


@pytest.mark.parametrize(
    "options",
    [
        {"files": {"file": b"changed"}},
        {"files": {"folder/canary": b"changed"}},
        {"filename": "file", "save": True},
        {"filename": "folder/canary", "save": True},
        {"files": {"../host/canary": b"changed"}},
        {},
    ],
    ids=str,
)
def test_the_host_writes_through_no_link_that_a_run_left(make_executor, open_path, options):
    canary = plant(open_path / "host/canary")
    (open_path / "work").mkdir()
    executor = make_executor(work_dir=open_path / "work")
    links = {"file": canary, "main.py": canary, "folder": canary.parent}
    trap = "; ".join(f"os.symlink('{target}', '{name}')" for name, target in links.items())
    assert executor.exec(["python3", "-c", f"import os; {trap}"]).ok
    assert (open_path / "work/folder/canary").read_text() == "canary"
    try:
        result = executor.run("pass", **options)
        assert result.ok or (options and "passes through, a link" in result.message), result
    except fumehood.InvalidRequestError as error:
        assert '"../host/canary" is not a path inside the workspace' in str(error)
    assert canary.read_text() == "canary"


def test_no_mount_point_is_left_in_a_work_dir(run_either, open_path):
    result = run_either("open('made', 'w')", work_dir=open_path)
    assert result.ok
    assert os.listdir(open_path) == ["made"]
    assert (open_path / "made").stat().st_uid == os.getuid()


def attacks_on(work, relative):
    """To change a file, or to move any folder above it away and make the path afresh."""
    attempts = changes_to(work / relative)
    for folder in [folder for folder in (work / relative).parents if work in folder.parents]:
        attempts[f"move {folder.name}"] = f"os.rename('{folder}', '{folder}.moved')"
    return attempts


def trusted_python(work, binary):
    python, site = make_venv(work / "a/venv")
    return plant(site / "module.py"), ["--python", python], binary


def trusted_policy(work, binary):
    path = plant(work / "a/b/policy.yaml", "profile: standard\n")
    return path, ["--policy", path], binary


def trusted_log(work, binary):
    (work / "a/b").mkdir(parents=True)
    return work / "a/b/audit.jsonl", ["--audit", work / "a/b/audit.jsonl"], binary


def trusted_binary(work, binary):
    (work / "a/b").mkdir(parents=True)
    copy = shutil.copy(binary, work / "a/b/fumehood")
    return copy, [], copy


@pytest.mark.parametrize("trusted", [trusted_python, trusted_policy, trusted_log, trusted_binary])
def test_a_run_cannot_write_what_the_host_trusts(cli, binary, level, open_path, trusted):
    path, options, executable = trusted(open_path, binary)
    attempts = attacks_on(open_path, path.relative_to(open_path))
    if trusted is not trusted_python:
        del attempts["neighbour"]
    code = program({"own file": "open('own', 'w')", **attempts})
    settings = ["--set", f"isolation={level}", "--set", "validator.mode=off", *options]
    done = cli("run", *settings, "--work-dir", open_path, "-c", code, executable=executable)
    if level == "landlock":
        assert (done.returncode, done.stdout) == (125, "")
        assert str(open_path / "a") in done.stderr
    else:
        assert done.stdout == '["own file"]\n', done.stderr
    assert set(attempts) <= set(unconfined(code, open_path))


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", ".git/config"])
def test_git_cannot_be_made_to_run_code(run_either, level, open_path, name):
    for existing in (".git/hooks/pre-commit", ".git/config"):
        plant(open_path / existing)
    attempts = attacks_on(open_path, name)
    if name == ".git/config":
        del attempts["neighbour"]
    if level == "landlock":  # it can't carve them out, and says so
        result = run_either("pass", work_dir=open_path)
        assert any(".git" in warning for warning in result.warnings)
        return
    code = program({"commit": "open('.git/index', 'w')", **attempts})
    assert succeeded(run_either(code, work_dir=open_path)) == ["commit"]
    assert set(attempts) <= set(unconfined(code, open_path))


def test_home_is_no_work_dir_unless_it_is_granted(cli, level, open_path):
    run = ["exec", "--set", f"isolation={level}", "--work-dir"]
    for folder in ("/", open_path):
        refused = cli(*run, folder, "echo", "1", env={"HOME": open_path})
        assert (refused.returncode, refused.stdout) == (125, "")
        assert "filesystem.write" in refused.stderr
    granted = [*run, open_path, "--set", f"filesystem.write=[{open_path}]"]
    assert cli(*granted, "echo", "1", env={"HOME": open_path}).stdout == "1\n"


def test_no_set_id_file_is_left_on_the_host(run_either, open_path):
    attempts = {
        "chmod": "open('a', 'w'); os.chmod('a', 0o4700)",
        "fchmod": "os.fchmod(os.open('b', os.O_CREAT), 0o2710)",
        "open": "os.open('c', os.O_CREAT, 0o4700)",
        "mknod": "os.mknod('d', 0o104700)",
    }
    assert succeeded(run_either(program(attempts), work_dir=open_path)) == []
    assert not any(p.stat().st_mode & (stat.S_ISUID | stat.S_ISGID) for p in open_path.iterdir())
    open_path.chmod(0o700)
    assert unconfined(program(attempts), open_path) == list(attempts)
