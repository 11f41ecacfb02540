"""When the sandbox is why code failed the result says so, and otherwise it does not."""

import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

# {host} is a folder that the run is not given, {data} one that it may read, {port} a loopback
# server's. No other address is ever named, and NO_DNS stops a query even if the sandbox does not.
NO_DNS = "attempts:0"
REFUSED = {
    "python": [
        ("open('{host}/secret')", "read", "{host}/secret"),
        ("import os; os.listdir('{host}')", "read", "{host}"),
        ("open('{data}/../host/secret').read()", "read", "{host}/secret"),
        ("open('{host}/new', 'w')", "write", "{host}/new"),
        ("import pathlib; pathlib.Path('{host}/new').write_text('x')", "write", "{host}/new"),
        ("open('{data}/table', 'a')", "write", "{data}/table"),
        ("import os; os.remove('{data}/table')", "write", "{data}/table"),
        ("import os; os.chmod('{data}/table', 0o600)", "write", "{data}/table"),
        ("import shutil; shutil.copy('{data}/table', '{data}/copy')", "write", "{data}/copy"),
        (
            "try: open('{host}/secret')\nexcept OSError as e: raise RuntimeError('no data') from e",
            "read",
            "{host}/secret",
        ),
        ("import subprocess as s; s.run(['cat', '{host}/a'], check=True)", "read", "{host}/a"),
        (
            "import socket; socket.socket().connect(('127.0.0.1', {port}))",
            "network",
            "127.0.0.1:{port}",
        ),
        ("import socket; socket.gethostbyname('api.invalid')", "network", "api.invalid"),
        (
            "import urllib.request as r; r.urlopen('http://api.invalid')",
            "network",
            "api.invalid:80",
        ),
        ("import socket; socket.socket(socket.AF_UNIX).connect('{host}/s')", "network", "{host}/s"),
        (
            "import ctypes as c; c.CDLL(None, use_errno=True).syscall(425, 0, 0)\n"
            "raise OSError(c.get_errno(), '')",
            "syscall",
            "this system call",
        ),
        ("import os; os.chroot('.')", "syscall", "chroot"),
        ("import os; os.setuid(os.getuid() + 1)", "syscall", "setuid"),
        ("import socket; socket.socket(socket.AF_VSOCK)", "syscall", "socket"),
        ("import os; open('a', 'w'); os.chmod('a', 0o4755)", "syscall", "chmod"),
    ],
    "bash": [
        ("cat {host}/secret", "read", "{host}/secret"),
        ("wc < {host}/secret >out", "read", "{host}/secret"),
        ('f={host}/new\ndate >> "$f"', "write", "{host}/new"),
        ("tar xf {host}/secret", "read", "{host}/secret"),
        ("ls {host}", "read", "{host}"),
        ("echo x > {data}/new", "write", "{data}/new"),
        ("echo x > {host}/new", "write", "{host}/new"),
        ("mkdir {data}/new", "write", "{data}/new"),
        ("touch '{data}/a b'", "write", "{data}/a b"),
        ("python3 -c \"open('{host}/secret')\"", "read", "{host}/secret"),
        ("echo > /dev/tcp/api.invalid/80", "network", "api.invalid"),
        ("unshare --user true", "syscall", "unshare"),
    ],
    "sh": [
        ("echo x > {host}/new", "write", "{host}/new"),
        ("read x < {host}/secret", "read", "{host}/secret"),
    ],
    "node": [
        ("require('fs').readFileSync('{host}/secret')", "read", "{host}/secret"),
        ("require('fs').mkdirSync('{data}/new')", "write", "{data}/new"),
        ("require('http').get('http://api.invalid')", "network", "api.invalid"),
    ],
}

ORDINARY = {
    "python": [
        "1 / 0",
        "import nonesuch",
        "open('missing.csv')",
        "open('no/folder/out.csv', 'w')",
        "open('{data}/missing.csv')",
        "open('/usr/lib/nonesuch')",
        "import tempfile; open(tempfile.mkdtemp() + '/missing')",
        "import os; open(os.path.expanduser('~/missing'))",
        "import os; open('a', 'w'); os.chmod('a', 0); open('a')",
        "import subprocess; subprocess.run(['nonesuch'])",
        "import subprocess; open('a', 'w'); subprocess.run(['./a'])",
        "raise PermissionError(13, 'Permission denied', '{host}/secret')",
        "raise ValueError('cat: {host}/secret: No such file or directory')",
        "raise MemoryError",
        "import os\ntry: os.utime('{data}/table')\nexcept OSError: pass\nint('x')",
        "try: open('{host}/secret')\nexcept OSError: print(misspelt)",
        "import os; os.system('cat {host}/secret'); int('x')",
        "import socket; socket.getaddrinfo('localhost', 'no-such-service')",
        "import os; os.kill(os.getpid(), 999)",
        "open('/dev/full', 'wb', 0).write(b'x')",
    ],
    "bash": [
        "exit 3",
        "nonesuch",
        "cat missing.csv",
        "mkdir a; cd a; cat ../missing.csv",
        "cat $TMPDIR/missing $HOME/missing 2>&1 | tail -1 >&2; false",
        "touch a; ./a",
        "cat {host}/secret; cat missing.csv",
        "cat {host}/secret; python3 -c 'misspelt'",
    ],
    "node": ["require('fs').readFileSync('missing.csv')", "misspelt"],
}


@pytest.fixture
def names():
    """Outside /tmp, of which a run has its own."""
    top = Path(tempfile.mkdtemp(prefix="fumehood-test-", dir="/var/tmp"))
    top.chmod(0o755)
    for path in (top / "host/secret", top / "data/table"):
        path.parent.mkdir()
        path.write_text("canary")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield {"host": top / "host", "data": top / "data", "port": server.getsockname()[1]}
    shutil.rmtree(top)


@pytest.fixture
def executor(make_executor, names):
    return make_executor({"filesystem.read": [str(names["data"])], "env": {"RES_OPTIONS": NO_DNS}})


def told(result):
    return [(denial.kind, denial.target) for denial in result.denials]


def need(language):
    if language == "node" and not shutil.which("node"):
        pytest.skip("node is not installed")


@pytest.mark.parametrize("language", REFUSED)
def test_a_refusal_is_told_with_what_would_work(executor, names, language):
    need(language)
    wrong = []
    for code, kind, target in REFUSED[language]:
        result = executor.run(code.format(**names), language=language)
        if told(result) != [(kind, target.format(**names))]:
            wrong.append((code, told(result), result.stderr[-200:]))
        else:
            assert result.status == "error"
            assert result.denials[0].hint in result.message
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("language", ORDINARY)
def test_an_ordinary_bug_is_never_blamed_on_the_sandbox(executor, names, language):
    need(language)
    results = {code: executor.run(code.format(**names), language) for code in ORDINARY[language]}
    assert {code: told(r) or r.status for code, r in results.items()} == dict.fromkeys(
        results, "error"
    )


def test_libraries_that_look_before_they_open(make_executor):
    pytest.importorskip("pandas")
    executor = make_executor({"preload": []})
    saving = executor.run("import pandas; pandas.DataFrame().to_csv('/nonesuch/a.csv')")
    assert told(saving) == [("write", "/nonesuch")]
    loading = executor.run("import numpy; numpy.loadtxt('/nonesuch/a.txt')")
    assert told(loading) == [("read", "/nonesuch/a.txt")]


def test_a_handled_refusal_is_no_denial(run_either, names):
    result = run_either("import os; print(os.path.isfile('{host}/a'))".format(**names))
    assert (result.status, told(result), result.message) == ("ok", [], None)


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "open('{}')"), ("python", "open('{}', 'w')"), ("bash", "cat {}"), ("sh", ": >{}")],
)
def test_a_hint_does_not_reveal_whether_a_host_file_exists(
    executor, names, tmp_path, language, code
):
    for folder in (names["host"], tmp_path):
        path = folder / "a/b"
        missing = executor.run(code.format(path), language)
        path.parent.mkdir()
        path.write_text("canary")
        present = executor.run(code.format(path), language)
        assert (missing.message, told(missing)) == (present.message, told(present))
        assert told(present)


def test_a_hint_does_not_reveal_a_socket_or_a_file_whose_refusal_was_hidden(executor, names):
    path = names["host"] / "socket"
    programs = [
        f"import socket; path = '{path}'\nsocket.socket(socket.AF_UNIX).connect(path)",
        f"import os\ntry: os.utime('{path}')\nexcept OSError: os._exit(1)",
    ]
    missing = [executor.run(code) for code in programs]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        present = [executor.run(code) for code in programs]
    assert [(r.message, told(r)) for r in missing] == [(r.message, told(r)) for r in present]


def test_a_folder_of_the_hosts_tmp_is_told_from_the_runs_own(make_executor, tmp_path):
    executor = make_executor()
    assert told(executor.run("open('/tmp/upload/a.csv')")) == [("read", "/tmp/upload/a.csv")]
    assert told(executor.run(f"open('{tmp_path}/a', 'w')")) == [("write", f"{tmp_path}/a")]
    for code in (
        "open('/tmp/fumehood-test-missing')",
        "open('/tmp/fumehood-test-unmade/a', 'w')",
        "import os; os.mkdir('/tmp/fumehood-test-own'); open('/tmp/fumehood-test-own/a')",
    ):
        result = executor.run(code)
        assert (result.status, told(result)) == ("error", [])


def test_a_server_that_the_run_failed_to_start_is_its_own_bug(make_executor):
    code = "import socket as s; a = s.socket(); a.bind(('127.0.0.1', 0))\n"
    result = make_executor().run(code + "s.create_connection(a.getsockname())")
    assert (result.status, told(result)) == ("error", [])


def test_commands(make_executor):
    executor = make_executor({"allowed_commands": ["python3", "bash", "sh"]})
    for language, code in [
        ("python", "import subprocess; subprocess.run(['id'])"),
        ("python", "import subprocess; subprocess.run('id', shell=True, check=True)"),
        ("bash", "id"),
        ("sh", "id"),
    ]:
        [denial] = executor.run(code, language).denials
        assert (denial.kind, Path(denial.target).name) == ("command", "id")
        assert "python3, bash, sh" in denial.hint and "allowed_commands" in denial.hint


def test_a_program_in_a_noexec_workspace(make_executor):
    executor = make_executor({"filesystem.exec_workspace": False})
    [denial] = executor.run("cp /bin/true a; ./a", "bash").denials
    assert (denial.kind, denial.target) == ("command", "./a")
    assert "filesystem.exec_workspace" in denial.hint


def test_the_cli_prints_the_hint_to_standard_error(cli):
    code = "import socket; socket.gethostbyname('api.invalid')"
    done = cli("run", "--python", sys.executable, "--env", f"RES_OPTIONS={NO_DNS}", "-c", code)
    assert (done.returncode, done.stdout) == (1, "")
    assert "the network is off; ask the operator to allow api.invalid" in done.stderr
