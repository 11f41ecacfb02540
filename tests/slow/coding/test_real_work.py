"""An agent's work under the coding profile, with the host's real toolchains."""

import venv

import pytest

from support.repos import git
from support.service import serve_tenant

# The file with the bug, how to set up, how to build and test, and what a pass prints.
WORK = {
    "python": (
        "src/total.py",
        "python -m venv --without-pip .venv; . .venv/bin/activate; pip install -e '.[test]'",
        "pytest check_total.py",
        "1 passed",
    ),
    "node": ("total.js", "npm ci", "npm run build && npm test", "pass 1"),
    "rust": ("src/lib.rs", "cargo fetch", "cargo test --lib", "1 passed"),
    "go": ("total.go", "go mod download", "go test ./...", "ok  \ttotal"),
    "maven": ("src/main/java/Total.java", ":", "mvn -B test", "Tests run: 1, Failures: 0"),
}


@pytest.fixture
def shell(cli, level, tmp_path):
    identity = tmp_path / "gitconfig"
    identity.write_text("[user]\nname = The User\nemail = user@example.com\n")

    def run(project, script, *flags):
        flags = [*project.flags, "--set", f"isolation={level}", *flags]
        env = {"GIT_CONFIG_GLOBAL": identity, **project.callers_env}
        done = cli("exec", *flags, "--", "bash", "-ec", script, env=env, timeout=900)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    return run


@pytest.mark.parametrize("name", WORK)
def test_a_project_is_edited_built_and_tested(shell, make_project, name):
    source, prepare, test, passed = WORK[name]
    project = make_project(name, callers=True)
    script = f"""
    {prepare}
    if {test}; then echo 'it passed with the bug'; exit 1; fi
    echo EDITING
    sed -i 's/a - b/a + b/' {source}
    rm -rf src/__pycache__
    {test}
    git commit -qam 'Add, and do not subtract'
    """
    before, _, after = shell(project, script).partition("EDITING")
    assert passed in after and passed not in before
    assert project.index.requests
    assert git(project.folder, "log", "-1", "--format=%an", "--name-only").split() == [
        "The",
        "User",
        source,
    ]
    assert git(project.folder, "status", "--short") == ""


@pytest.mark.parametrize("name", WORK)
def test_the_same_in_a_lasting_shell_on_a_server(level, make_project, name, tmp_path):
    source, prepare, test, passed = WORK[name]
    project = make_project(name)
    network = {"allow": [project.host], "allow_private": ["127.0.0.1"]}
    policy = {"isolation": level, "profile": "coding", "network": network}
    with serve_tenant(policy) as server, server.executor().session(env=project.env) as session:
        session.upload(project.folder, "project")
        shell = session.shell()
        prepared = shell.run(f"cd project && {prepare}")
        assert prepared.ok, prepared
        assert shell.run(test).status == "error"
        mended = shell.run(f"sed -i 's/a - b/a + b/' {source}; rm -rf src/__pycache__; {test}")
        assert mended.ok and passed in mended.stdout, mended
        session.download(f"project/{source}", tmp_path / "mended")
    assert "a + b" in (tmp_path / "mended").read_text()
    assert project.index.requests


def test_a_home_keeps_what_go_has_built(shell, make_project, tmp_path):
    project = make_project("go", callers=True)
    script, home = "go build -v ./... 2>&1", ["--set", f"home={tmp_path}/home"]
    assert "total" in shell(project, script, *home).split()
    assert shell(project, script, *home) == ""


def test_go_sizes_itself_by_the_limits(shell, make_project):
    project = make_project("go", callers=True)
    (project.folder / "size").mkdir()
    (project.folder / "size/main.go").write_text(
        'package main\nimport "runtime/debug"\nfunc main() { println(debug.SetMemoryLimit(-1)) }'
    )
    printed = shell(project, "go run ./size 2>&1", "--set", "limits.memory=1GiB")
    assert 2**29 <= int(printed) < 2**30


def test_a_home_spares_the_second_run_its_downloads_and_its_build(shell, make_project, tmp_path):
    project = make_project("rust", callers=True)
    script = "cargo build 2>&1; rm -r target"
    home = ["--set", f"home={tmp_path}/home"]
    assert "Downloaded" in shell(project, script, *home)
    project.index.requests.clear()
    assert "Downloaded" not in shell(project, script, *home)
    assert not project.index.requests
    assert "Downloaded" in shell(project, script)


def test_an_environment_that_the_host_made_is_installed_into(shell, make_project):
    project = make_project("python")
    venv.create(project.folder / ".venv", symlinks=True, with_pip=True)
    shell(project, ".venv/bin/pip install flit_core")
    assert list(project.folder.glob(".venv/lib/*/site-packages/flit_core"))


@pytest.mark.parametrize("name", ["node", "rust", "go", "maven"])
def test_with_no_network_the_index_is_named(cli, make_project, name):
    project = make_project(name)
    for path in project.folder.glob(".*/*"):
        if path.name in ("config.toml", "settings.xml"):
            path.write_text(path.read_text().replace(project.host, "index.example.com"))
    env = ["GOPROXY=https://index.example.com", "npm_config_registry=https://index.example.com"]
    env += ["npm_config_fetch_retries=0", "CARGO_NET_RETRY=0"]
    flags = ["--profile", "coding", "--work-dir", project.folder, *(f"--env={e}" for e in env)]
    done = cli("exec", *flags, "--", "bash", "-ec", "; ".join(WORK[name][1:3]))
    assert done.stderr.endswith("add: --allow-host index.example.com\n"), done


@pytest.mark.parametrize("name", ["node", "rust", "go", "maven"])
def test_with_no_network_the_flag_for_the_public_index_is_named(cli, make_project, name):
    project = make_project(name, callers=True)
    env = ["npm_config_fetch_retries=0", "CARGO_NET_RETRY=0"]
    flags = ["--profile", "coding", "--work-dir", project.folder, *(f"--env={e}" for e in env)]
    done = cli("exec", *flags, "--", "bash", "-ec", "; ".join(WORK[name][1:3]))
    assert done.stderr.endswith(f"add: --package-index {project.tool}\n"), done
