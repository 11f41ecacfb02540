"""What `toolchains` grants, of installations that the tests lay out as their installers do.

tests/slow/coding builds with the real ones.
"""

import pytest

import fumehood
from support.service import serve_tenant

NVM = ".nvm/versions/node/v22.0.0"
SDKMAN = ".sdkman/candidates"
PROGRAMS = {
    "cargo": ".cargo/bin/cargo",
    "go": "sdk/go/bin/go",
    "java": f"{SDKMAN}/java/21/bin/java",
    "mvn": f"{SDKMAN}/maven/3.9/bin/mvn",
    "node": f"{NVM}/bin/node",
}
PARTS = [
    ".cargo/bin/rustup",
    ".rustup/settings.toml",
    ".rustup/toolchains/stable/bin/rustc",
    "sdk/go/pkg/tool/compile",
    f"{SDKMAN}/java/21/lib/modules",
    f"{SDKMAN}/maven/3.9/bin/m2.conf",
    f"{NVM}/lib/node_modules/npm/index.js",
]
SECRETS = [
    ".cargo/credentials.toml",
    ".cargo/config.toml",
    ".npmrc",
    ".m2/settings.xml",
    ".config/go/env",
    f"{NVM}/etc/npmrc",
    f"{SDKMAN}/maven/3.9/conf/settings.xml",
    f"{SDKMAN}/java/21/conf/management/jmxremote.password",
]
READABLE = 'for path; do if cat "$path" >/dev/null 2>&1; then echo "$path"; fi; done'


def put(path, script="true"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def user(tmp_path):
    home = tmp_path / "user"
    for name, path in PROGRAMS.items():
        put(home / path, f"echo own {name}")
    for path in PARTS + SECRETS:
        put(home / path)
    return home


@pytest.fixture
def shell(cli, level, user):
    def run(script, *args, flags=(), path=None, **env):
        folders = path or [(user / program).parent for program in PROGRAMS.values()]
        unset = dict.fromkeys(["RUSTUP_HOME", "JAVA_HOME", "GOPATH", "PYENV_ROOT"])
        env = unset | env | {"HOME": user, "PATH": ":".join(map(str, [*folders, "/usr/bin"]))}
        flags = ["--profile", "coding", "--set", f"isolation={level}", *flags]
        return cli("exec", *flags, "--", "sh", "-c", script, "sh", *args, env=env)

    return run


def test_each_is_on_path_ahead_of_the_systems(shell, user):
    done = shell("cargo; go; java; mvn; node; echo $RUSTUP_HOME")
    assert done.stdout.splitlines() == [*(f"own {name}" for name in PROGRAMS), f"{user}/.rustup"]
    assert done.stderr == ""


def test_credentials_beside_them_stay_out(shell, user):
    paths = [user / path for path in PARTS + SECRETS]
    assert shell(READABLE, *paths).stdout.split() == [str(user / path) for path in PARTS]
    control = shell(READABLE, *paths, flags=["--read", user])
    assert len(control.stdout.split()) == len(paths)


def test_they_are_read_only(shell, user):
    script = 'for path; do cat "$path" >/dev/null && echo seen; echo changed >>"$path"; done'
    assert shell(script, *(user / path for path in PARTS)).stdout == "seen\n" * len(PARTS)
    assert not any("changed" in (user / path).read_text() for path in PARTS)


@pytest.mark.parametrize(("value", "seen"), [("none", []), ("Go,node", ["go", "node"])])
def test_a_list_gives_only_those(shell, user, value, seen):
    paths = [user / path for path in PROGRAMS.values()]
    done = shell(READABLE, *paths, flags=["--set", f"toolchains={value}"])
    assert done.stdout.split() == [str(user / PROGRAMS[name]) for name in seen]


def test_a_wrong_or_missing_one_is_refused(shell, user):
    assert "is not cargo, go, java or node" in shell("", flags=["--set", "toolchains=ruby"]).stderr
    env = {"path": [user / "empty"], "flags": ["--set", "toolchains=go"]}
    if shell("command -v go", **env | {"flags": []}).returncode == 0:
        pytest.skip("this system has a go of its own")
    assert "toolchains: PATH has no go" in shell("", **env).stderr


def test_a_shared_prefix_gives_only_the_toolchain(shell, user):
    local = user / ".local"
    node = put(local / "bin/node", "echo local node")
    npm = put(local / "lib/node_modules/npm/cli.js", "echo local npm")
    (local / "bin/npm").symlink_to("../lib/node_modules/npm/cli.js")
    others = [put(local / name) for name in ("bin/deploy", "lib/private", "share/keyring")]
    done = shell(f"node; npm; {READABLE}", npm, *others, path=[node.parent])
    assert done.stdout.splitlines() == ["local node", "local npm", str(npm)]


def test_a_version_managers_shim_is_asked(shell, user):
    shim = put(user / ".asdf/shims/node", f'[ "$PWD" = / ] && echo "$HOME/{NVM}/bin/node"')
    done = shell(f"node; {READABLE}", shim, path=[shim.parent])
    assert (done.stdout, done.stderr) == ("own node\n", "")


@pytest.mark.parametrize("script", ["echo broken >&2; exit 1", "echo $HOME/.npmrc"])
def test_a_shim_that_names_no_installation_is_a_warning(shell, user, script):
    shim = put(user / ".asdf/shims/node", script)
    done = shell(READABLE, user / ".npmrc", path=[shim.parent])
    assert (done.returncode, done.stdout) == (0, "")
    assert str(shim) in done.stderr and "left out" in done.stderr
    refused = shell("", path=[shim.parent], flags=["--set", "toolchains=node"])
    assert (refused.returncode, str(shim) in refused.stderr) == (125, True)


def test_a_run_can_not_choose_an_installation(shell, user, tmp_path):
    planted = tmp_path / "work/node_modules/.bin"
    planted.mkdir(parents=True)
    (planted / "node").symlink_to(user / PROGRAMS["node"])
    arguments = READABLE, user / PROGRAMS["node"]
    done = shell(*arguments, path=[planted], flags=["--work-dir", tmp_path / "work"])
    assert done.stdout == "" and "a run could have put" in done.stderr
    assert shell(*arguments, path=[planted]).stdout != ""


def test_a_granted_folder_of_our_path_is_searched_unless_runs_write_it(shell, user):
    folder = put(user / "project/bin/lint", "echo found").parent
    assert shell("lint", path=[folder], flags=["--read", user]).stdout == "found\n"
    flags = ["--read", user, "--work-dir", folder.parent]
    assert shell("lint", path=[folder], flags=flags).returncode == 127


def test_java_home_is_granted_and_passed_on(shell, user):
    other = user / "jdks/17"
    put(other / "bin/java", "echo other java")
    put(other / "lib/modules")
    assert shell("java; $JAVA_HOME/bin/java", JAVA_HOME=other).stdout == "own java\nother java\n"


def test_the_python_of_a_projects_environment_comes_only_from_a_managers_store(
    shell, user, tmp_path
):
    store = user / ".local/share/uv/python"
    put(store / "cpython-3.13.1/bin/python3", "echo managed")
    (store / "cpython-3.13").symlink_to(store / "cpython-3.13.1")
    elsewhere = put(user / "private/bin/python3", "echo private")
    link = tmp_path / "work/.venv/bin/python"
    link.parent.mkdir(parents=True)
    for target, output in ((store / "cpython-3.13/bin/python3", "managed\n"), (elsewhere, "")):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        assert shell(".venv/bin/python", flags=["--work-dir", tmp_path / "work"]).stdout == output


def test_a_request_may_only_ask_for_fewer(level):
    with serve_tenant({"isolation": level}) as server:
        with pytest.raises(fumehood.FumehoodError, match="toolchains: asking for 'auto'"):
            server.executor(policy={"toolchains": "auto"}).run("pass")
        plain, coding = (server.executor(profile=name) for name in (None, "coding"))
        command = ["sh", "-c", "echo ${PATH#*:} $RUSTUP_HOME $GIT_CONFIG_SYSTEM"]
        assert coding.exec(command).stdout == plain.exec(command).stdout
