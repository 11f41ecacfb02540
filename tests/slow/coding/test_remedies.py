"""The flags that the command line advises after a refusal, and those that it never does."""

import json
import shlex
import tempfile
from pathlib import Path

import pytest

from support.repos import git, make_repo
from support.service import serve_tenant

ADVICE = "fumehood: if you trust the run with it, add: "


def put(path, text="canary\n", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def advice(done):
    last = done.stderr.splitlines()[-1] if done.stderr else ""
    return shlex.split(last.removeprefix(ADVICE)) if last.startswith(ADVICE) else []


@pytest.fixture
def home(outside):
    (outside / "home").mkdir()
    return outside / "home"


@pytest.fixture
def outside():
    """Not in /tmp, of which a run has its own."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def execute(cli, home):
    def run(command, *flags, level="auto", path=""):
        env = {"HOME": home, "PATH": f"{path}:/usr/bin:/bin", "RUSTUP_HOME": None}
        return cli("exec", "--set", f"isolation={level}", *flags, "--", *command, env=env)

    return run


@pytest.fixture
def mend(execute, level):
    """Runs a command, and again with what was advised, which must be enough."""

    def run(command, *flags, **options):
        failed = execute(command, *flags, level=level, **options)
        assert failed.returncode != 0
        done = execute(command, *flags, *advice(failed), level=level, **options)
        assert done.returncode == 0, (failed.stderr, done.stderr)
        return advice(failed)

    return run


def test_a_file_to_read(mend, home):
    path = put(home / "my data; $(true).csv")
    assert mend(["cat", path]) == ["--read", str(path)]


def test_what_a_policy_file_grants_is_kept(mend, home):
    first, second = put(home / "first"), put(home / "second")
    policy = put(home / "policy.json", json.dumps({"filesystem": {"read": [str(first)]}}))
    flags = mend(["cat", first, second], "--policy", policy)
    assert flags == ["--set", f"filesystem.read+={second}"]


def test_a_folder_to_write_in(mend, home):
    (home / "out").mkdir()
    assert mend(["touch", home / "out/new"]) == ["--set", f"filesystem.write+={home}/out"]


@pytest.mark.parametrize(
    "command",
    [
        ["lint"],
        ["sh", "-c", "lint"],
        ["bash", "-c", "true; lint"],
        ["env", "lint"],
        ["python3", "-c", "import subprocess; subprocess.run(['lint'])"],
    ],
    ids=lambda command: command[0],
)
def test_a_program_that_only_the_host_has(mend, home, command):
    program = put(home / ".local/bin/lint", "#!/bin/sh\n", 0o755)
    assert mend(command, path=program.parent) == ["--read", str(program)]


def test_a_linked_program_gets_its_libraries(mend, home):
    put(home / "tool/lib/part.sh", "true\n")
    real = put(home / "tool/bin/lint", f"#!/bin/sh\n. {home}/tool/lib/part.sh\n", 0o755)
    (home / "bin").mkdir()
    (home / "bin/lint").symlink_to(real)
    assert mend(["lint"], path=home / "bin")[1::2] == [f"{home}/bin/lint", f"{home}/tool/lib"]


def test_a_toolchain(mend, home):
    for name in ("cargo", "rustup"):
        put(home / ".cargo/bin" / name, "#!/bin/sh\n", 0o755)
    assert mend(["cargo"], path=home / ".cargo/bin") == ["--set", "toolchains+=cargo"]


def test_a_command_that_is_not_allowed(mend):
    assert mend(["true"], "--profile", "strict") == ["--set", "allowed_commands+=true"]


def test_the_repository_of_a_linked_worktree(mend, execute, home):
    repo = make_repo(home / "repo")
    git(repo, "worktree", "add", "-q", home / "tree")
    flags = mend(["git", "status"], "--work-dir", home / "tree")
    assert flags == ["--set", f"filesystem.write+={repo}/.git"]
    put(home / "forged/.git", (home / "tree/.git").read_text())
    assert advice(execute(["git", "status"], "--work-dir", home / "forged")) == []


@pytest.mark.parametrize(
    ("host", "flags"),
    [
        ("api.example.com", ["--allow-host", "api.example.com"]),
        *((host, []) for host in ("any", "db.internal", "10.0.0.1", "intranet")),
    ],
)
def test_only_a_public_host(execute, host, flags):
    """The run only says that it tried."""
    done = execute(["sh", "-c", f"echo 'curl: (6) Could not resolve host: {host}' >&2; exit 6"])
    assert "network" in done.stderr and advice(done) == flags


def claim(execute, verb, target, **options):
    line = f"tool: cannot {verb} '{target}': Permission denied"
    done = execute(["sh", "-c", 'echo "$0" >&2; exit 1', line], **options)
    assert "is outside the" in done.stderr
    return advice(done)


def test_never_a_home_a_key_or_all_of_etc(execute, home):
    keys = [
        put(home / ".ssh/config"),
        put(home / "deploy/id_ed25519"),
        put(home / "Server.PEM"),
        put(home / "api-key"),
        put(home / "github_token.txt"),
        put(home / "plain", "-----BEGIN OPENSSH PRIVATE KEY-----\n"),
        put(home / "notes.txt", mode=0o600),
        put(home / "app/.env").parent,
        put(home / "closed/open.txt"),
    ]
    (home / "closed").chmod(0o700)
    (home / "innocent").symlink_to(keys[0])
    wide = [home, home.parent, f"{home}/deploy/..", "/etc", "/var", "/home", "/root"]
    for path in [*keys, home / "deploy", home / "innocent", home / "absent", *wide]:
        assert claim(execute, "open", path) == [], path
    assert claim(execute, "open", put(home / "app/data.csv")) != []


def test_nor_a_key_that_lies_in_or_beside_a_program(execute, home):
    def advised(name):
        return advice(execute([name], path=home / "app/bin"))[1::2]

    put(home / "app/lib/secrets.py")
    plain = str(put(home / "app/bin/lint", mode=0o755))
    put(home / "app/bin/deploy", mode=0o700)
    put(home / "app/bin/print-token", mode=0o755)
    assert advised("lint") == [plain, f"{home}/app/lib"]
    assert advised("deploy") == advised("print-token") == []
    for text, mode in ("-----BEGIN PRIVATE KEY-----\n", 0o644), ("canary", 0o600):
        put(home / "app/lib/deep/data", text, mode)
        assert advised("lint") == [plain]
    (home / "app/lib").rename(home / "app/old")
    (home / "app/lib").symlink_to(home)
    assert advised("lint") == [plain]


def test_never_a_write_to_what_the_host_executes(execute, home):
    program = put(home / "tools/bin/lint", mode=0o755)
    (home / "out").mkdir()
    paths = [
        home / "new",
        put(home / ".bashrc"),
        program,
        home / "tools/new",
        "/etc/new",
        "/usr/new",
        f"/proc/self/root{home}/out/new",
    ]
    for path in paths:
        assert claim(execute, "create", path, path=program.parent) == [], path
    assert claim(execute, "create", home / "out/new", path=program.parent) != []


def test_nothing_for_a_success_for_json_or_against_a_server(execute, cli, home):
    path = put(home / "data")
    assert advice(execute(["cat", path])) != []
    assert advice(execute(["sh", "-c", f"cat {path}; true"])) == []
    assert execute(["cat", path], "--json").stderr == ""
    with serve_tenant() as server:
        env = {"FUMEHOOD_TOKEN": server.tokens["acme"]}
        done = cli("exec", "--server", server.address, "cat", path, env=env)
    assert "is outside the" in done.stderr and advice(done) == []
